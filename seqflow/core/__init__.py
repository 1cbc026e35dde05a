"""What a job and a member are, and what is written once for all of them."""
