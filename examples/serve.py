"""A prediction service. It needs `pip install flask gunicorn`.

gunicorn --preload --workers 2 --threads 4 --bind 127.0.0.1:8000 'serve:create_app("deployed")'
curl --json '[{"name": "mackerel"}]' http://127.0.0.1:8000/predict
"""

from typing import Any

import pandas as pd
from autogluon.tabular import TabularPredictor
from flask import Flask, request


def create_app(folder: str) -> Flask:
    predictor = TabularPredictor.load(folder)
    predictor.persist()  # Before the workers fork, so that they share the weights.
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 1 << 20

    @app.post("/predict")
    def predict() -> Any:
        rows = request.get_json()
        if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
            return {"error": "Send a list of objects, one for each row."}, 400
        try:
            return {"predictions": predictor.predict(pd.DataFrame(rows)).tolist() if rows else []}
        except (KeyError, ValueError) as error:
            return {"error": str(error)}, 400

    return app
