"""What every layer uses: errors, files, devices, progress, settings and the workspace."""
