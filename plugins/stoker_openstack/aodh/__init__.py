"""Aodh's resource types, each imported on first use. Start with `base`."""

from stoker.plugin import Deprecated

_CLASSES = {
    name: f"{__name__}.alarms:{name}"
    for name in (
        "Alarm",
        "GnocchiResourcesAlarm",
        "GnocchiAggregationByMetricsAlarm",
        "GnocchiAggregationByResourcesAlarm",
        "PrometheusAlarm",
        "EventAlarm",
        "CompositeAlarm",
    )
}
TYPES: dict[str, str | Deprecated] = {
    **{f"OS::Aodh::{name}": target for name, target in _CLASSES.items()},
    **{
        f"OS::Ceilometer::{name}": Deprecated(target)
        for name, target in _CLASSES.items()
        if name.startswith(("Alarm", "Gnocchi"))
    },
    "OS::Metering::Alarm": Deprecated(_CLASSES["Alarm"]),
}
CONSTRAINTS: dict[str, str] = {}
