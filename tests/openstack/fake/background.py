"""Work that a service does in the background, on the loop's clock, which tests make virtual."""

import asyncio


def later(seconds, function, *args, **fields):
    asyncio.get_running_loop().call_later(seconds, lambda: function(*args, **fields))


def error_body(error):
    """As Nova and Cinder write an error."""
    kinds = {400: "badRequest", 403: "forbidden", 404: "itemNotFound", 409: "conflictingRequest"}
    return {kinds.get(error.status, "fault"): {"code": error.status, "message": error.message}}


def zones(*names):
    """As Nova and Cinder list their zones."""
    listed = [{"zoneName": name, "zoneState": {"available": True}} for name in names]
    return {"availabilityZoneInfo": listed}
