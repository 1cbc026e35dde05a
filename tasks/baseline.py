"""The baseline stage, for every job."""

from seqflow.runtime.stage import Metadata, Output, StageContext, stage
from seqflow.store.models import JOBS, save_model


@stage
def baseline(out: StageContext, job: str, encoded: Output, statistics: Output) -> Metadata:
    save_model(JOBS[job].fit_baseline(encoded.folder, statistics.folder), out.model)
    return {"model_bytes": sum(path.stat().st_size for path in out.model.rglob("*") if path.is_file())}
