# See docs/running.md for how to start a server and a worker for this.
name: seqflow

deployments:
  - name: nightly
    description: Retrain every night. Unchanged text trains nothing, and a new model must beat the champion.
    entrypoint: seqflow.flows.language_model:train_language_model
    parameters:
      config:
        data: python-docs
      # A worker runs each flow in a temporary folder, so name the workspace by its full path.
      workspace: "{{ $SEQFLOW_WORKSPACE }}"
    work_pool:
      name: seqflow
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    schedules:
      - cron: "0 3 * * *"
