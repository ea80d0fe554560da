"""A real Prometheus on loopback, and promtool."""

import json
import subprocess
from urllib.parse import urlencode, urlsplit

from muster.sandbox import chart, programs
from muster.sandbox.loopback import HOST, http_problem, reserve_port
from muster.sandbox.process import Process
from tests.support.sandbox import fetch

ALERTS = chart.CHART / "monitoring" / "alerts.yaml"
DASHBOARD = chart.CHART / "monitoring" / "dashboard.json"


def promtool(*arguments, stdin=""):
    command = [programs.find("promtool"), *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


class Prometheus(Process):
    """Scrapes each job's URL, and evaluates the chart's rules, every second."""

    def __init__(self, root, urls):
        jobs = [{"job_name": job, "static_configs": [{"targets": [urlsplit(url).netloc]}]} for job, url in urls.items()]
        every = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config, port = root / "prometheus.yaml", reserve_port()
        config.write_text(json.dumps({"global": every, "rule_files": [str(ALERTS)], "scrape_configs": jobs}))
        self._url = f"http://{HOST}:{port}/api/v1"
        command = [programs.find("prometheus"), f"--config.file={config}", f"--storage.tsdb.path={root}/data"]
        command.append(f"--web.listen-address={HOST}:{port}")
        super().__init__("prometheus", root, command, lambda: http_problem(port, "/-/ready"))

    def get(self, path, **query):
        answer = fetch(f"{self._url}/{path}?{urlencode(query)}")
        assert answer, f"Prometheus refuses {path} {query}"
        return json.loads(answer)["data"]

    def values(self, expression):
        return [float(each["value"][1]) for each in self.get("query", query=expression)["result"]]

    def labels(self, expression, label):
        return {each["metric"].get(label) for each in self.get("query", query=expression)["result"]}
