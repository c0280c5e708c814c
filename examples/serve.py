"""A prediction service. It needs `pip install flask gunicorn`.

gunicorn --preload --threads 32 --bind 127.0.0.1:8000 'serve:create_app("deployed")'
curl --json '[{"name": "mackerel"}]' http://127.0.0.1:8000/predict
"""

import threading
import time
from concurrent.futures import Future
from typing import Any

import pandas as pd
from autogluon.tabular import TabularPredictor
from flask import Flask, request

Rows = list[dict[str, Any]]
Request = tuple[Rows, Future[list[Any]]]

_PAUSE = 0.004  # Seconds. Those who were answered together tend to ask again together.
_MOST_PAUSES = 8


class Batches:
    """Predicts the rows of all waiting requests in one call, most of whose cost is fixed.

    Whichever request finds none at work does the work, so there is no thread to lose in a fork.
    """

    def __init__(self, predictor: TabularPredictor) -> None:
        self._predictor, self._change = predictor, threading.Condition()
        self._waiting: list[Request] = []
        self._is_at_work = self._has_company = False

    def predict(self, rows: Rows) -> list[Any]:
        answer: Future[list[Any]] = Future()
        with self._change:
            self._waiting.append((rows, answer))
            self._change.wait_for(lambda: answer.done() or not self._is_at_work)
            if answer.done():
                return answer.result()
            self._is_at_work = True
        try:
            self._answer_all()
        finally:
            with self._change:
                self._is_at_work = False
                self._change.notify_all()
        return answer.result()

    def _answer_all(self) -> None:
        for _ in range(_MOST_PAUSES if self._has_company else 0):
            count = len(self._waiting)
            time.sleep(_PAUSE)
            if len(self._waiting) == count:
                break
        with self._change:
            taken, self._waiting = self._waiting, []
        # Beside another request, a column that one lacks would pass for a gap.
        alike: dict[frozenset[str], list[Request]] = {}
        for each in taken:
            alike.setdefault(frozenset().union(*each[0]), []).append(each)
        for requests in alike.values():
            self._answer(requests)
        self._has_company = len(taken) + len(self._waiting) > 1

    def _answer(self, requests: list[Request]) -> None:
        try:
            frame = pd.DataFrame([row for rows, _ in requests for row in rows])
            found = iter(self._predictor.predict(frame).to_numpy().tolist())
        except Exception as error:
            if len(requests) == 1:
                requests[0][1].set_exception(error)
            else:
                for each in requests:  # Only the one at fault fails.
                    self._answer([each])
        else:
            for rows, answer in requests:
                answer.set_result([next(found) for _ in rows])


def create_app(folder: str) -> Flask:
    predictor = TabularPredictor.load(folder)
    predictor.persist()  # Before the workers fork, so that they share the weights.
    app, batches = Flask(__name__), Batches(predictor)
    app.config["MAX_CONTENT_LENGTH"] = 1 << 20

    @app.post("/predict")
    def predict() -> Any:
        rows = request.get_json()
        if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
            return {"error": "Send a list of objects, one for each row."}, 400
        try:
            return {"predictions": batches.predict(rows) if rows else []}
        except (KeyError, ValueError) as error:
            return {"error": str(error)}, 400

    return app
