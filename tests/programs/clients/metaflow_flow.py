"""A flow whose first step needs four GPUs. It runs in Metaflow's own environment."""

from metaflow import FlowSpec, kubernetes, retry, step


class TrainFlow(FlowSpec):
    @retry(times=1, minutes_between_retries=0)
    @kubernetes(gpu=4, image="none")
    @step
    def start(self):
        self.next(self.end)

    @step
    def end(self):
        pass


if __name__ == "__main__":
    TrainFlow()
