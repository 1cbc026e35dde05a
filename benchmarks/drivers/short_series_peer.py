"""A peer's forecasts of each series in a table, in order. Arguments: the peer, the table, the horizon, the season."""

import json
import sys

import numpy as np
import pandas as pd

peer, path, horizon, season = sys.argv[1:3] + [int(word) for word in sys.argv[3:]]
table = pd.read_csv(path)
if peer == "Chronos-2":
    from chronos import BaseChronosPipeline

    series = [own.to_numpy(np.float32) for _, own in table.groupby("series", sort=False)["value"]]
    found = np.concatenate(
        BaseChronosPipeline.from_pretrained("amazon/chronos-2").predict_quantiles(series, horizon)[1]
    )
else:
    from statsforecast import StatsForecast, models

    steps = table.groupby("series").cumcount()
    long = pd.DataFrame({"unique_id": pd.factorize(table["series"])[0], "ds": steps, "y": table["value"]})
    found = (
        StatsForecast([getattr(models, peer)(season_length=season)], 1, n_jobs=-1).forecast(horizon, long).iloc[:, -1]
    )
print(json.dumps({"forecasts": np.ravel(found).tolist()}))
