"""Made-up daily sales: half the products sell every day, half on few days, and promotions lift both."""

import numpy as np
import pandas as pd


def generate(products=800, days=730, seed=0):
    random = np.random.default_rng(seed)
    dates = pd.date_range("2023-01-02", periods=days)
    rate = np.where(np.arange(products) % 2, random.uniform(0.03, 0.4, products), random.lognormal(2, 0.8, products))
    weekly = 1 + random.uniform(0, 0.4, (products, 1)) * np.array([-1, -0.6, -0.4, 0, 0.6, 1.4, 0])[dates.day_of_week]
    drift = np.exp(random.normal(0, 0.01, (products, days)).cumsum(1))
    promotion = (random.random((products, -(-days // 3))) < 0.1).repeat(3, 1)[:, :days]
    mean = rate[:, None] * weekly * drift * (1 + promotion * random.uniform(0.5, 2, (products, 1)))
    columns = {
        "date": np.tile(dates, products),
        "product": np.repeat([f"P{number:03}" for number in range(products)], days),
        "sales": random.negative_binomial(10, 10 / (10 + mean)).ravel(),
        "promotion": promotion.ravel().astype(int),
    }
    return pd.DataFrame(columns)
