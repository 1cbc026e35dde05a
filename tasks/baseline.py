"""The baseline stage, for every job."""

from seqflow.jobs import JOBS, save_model
from seqflow.tasks.stage import Draft, Facts, Output, stage


@stage
def baseline(out: Draft, job: str, encoded: Output, statistics: Output) -> Facts:
    save_model(JOBS[job].fit_baseline(encoded.folder, statistics.folder), out.model)
    return {"model_bytes": sum(path.stat().st_size for path in out.model.rglob("*") if path.is_file())}
