"""From a counted model to its measured figures."""

from nncomplexity import machine
from nncomplexity.counting import Count
from nncomplexity.probe.schema import Environment, Measured, ProbeOptions
from nncomplexity.report import ModelReport


def measure(count: Count, report: ModelReport, options: ProbeOptions) -> Measured:
    reason = f"There is no runner for {count.model.framework} models."
    environment = Environment(
        cpu_type=machine.cpu_name(),
        cpu_cores=machine.physical_cores(),
        cpu_logical_cores=machine.logical_cores(),
        threads=options.threads or 1,
        framework=count.model.framework,
    )
    return Measured(not_measured={"cpu": reason, "gpu": reason}, environment=environment, gaps=[reason])
