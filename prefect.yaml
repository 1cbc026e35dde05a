# See docs/operating.md for how to start a server and a worker for this.
# The crons are in UTC. For local time, change `timezone` below to a name such as Europe/Paris.
name: seqflow

deployments:
  - name: nightly
    description: Retrain every night. Unchanged text trains nothing, and a new model must beat the champion.
    entrypoint: seqflow.flows.language_model:train_language_model
    parameters:
      config:
        data: python-docs
      # A worker runs each flow in a temporary folder, so name the workspace by its full path.
      workspace: &workspace "{{ $SEQFLOW_WORKSPACE }}"
    work_pool: &pool
      name: seqflow
    concurrency_limit: &one_at_a_time
      limit: 1
      collision_strategy: CANCEL_NEW
    schedules:
      - cron: "0 3 * * *"
        timezone: &timezone UTC

  - name: nightly
    description: Retrain on the newest labelled rows. A new model must beat the champion on rows that neither learnt.
    entrypoint: seqflow.flows.classifier:train_classifier
    parameters:
      config:
        data: sst5
        precision: 0.8
      workspace: *workspace
    work_pool: *pool
    concurrency_limit: *one_at_a_time
    schedules:
      - cron: "30 3 * * *"
        timezone: *timezone

  - name: nightly
    description: Forecast from the newest rows. The champion's settings compete, and the winner learns everything.
    entrypoint: seqflow.flows.forecaster:train_forecaster
    parameters:
      config:
        data: melbourne-temperatures
      workspace: *workspace
    work_pool: *pool
    concurrency_limit: *one_at_a_time
    schedules:
      - cron: "0 4 * * *"
        timezone: *timezone

  - name: nightly
    description: Retrain on the newest pairs. A new model must beat the champion on pairs that neither learnt.
    entrypoint: seqflow.flows.translator:train_translator
    parameters:
      config:
        data: multi30k-en-fr
      workspace: *workspace
    work_pool: *pool
    concurrency_limit: *one_at_a_time
    schedules:
      - cron: "30 4 * * *"
        timezone: *timezone

  - name: nightly
    description: Count a text's tokens and n-grams.
    entrypoint: seqflow.flows.corpus:count_corpus
    parameters:
      config:
        data: python-docs
      workspace: *workspace
    work_pool: *pool
    concurrency_limit: *one_at_a_time
    schedules:
      - cron: "30 2 * * *"
        timezone: *timezone

  - name: hourly
    description: Run a job file, which is read anew each time. Switch the schedule on once it names yours.
    entrypoint: seqflow.flows.job_file:run_job_file
    parameters:
      job_file: "{{ $SEQFLOW_WORKSPACE }}/examples/forecaster.yaml"
      workspace: *workspace
    work_pool: *pool
    concurrency_limit: *one_at_a_time
    schedules:
      - interval: 3600
        active: false

  - name: weekly
    description: Search a job file's settings. Switch the schedule on once it names yours.
    entrypoint: seqflow.flows.sweep:sweep
    parameters:
      job_file: "{{ $SEQFLOW_WORKSPACE }}/examples/sweep.yaml"
      workspace: *workspace
    work_pool: *pool
    concurrency_limit: *one_at_a_time
    schedules:
      - cron: "0 5 * * 0"
        timezone: *timezone
        active: false
