"""The compose testbed's simulated pump: its past readings as a file, and new ones over MQTT."""

from __future__ import annotations

import json
import logging
import math
import random
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

from assay_core.base.errors import UnavailableError
from assay_core.data.mqtt import await_login, connect
from assay_core.data.servers import Server

log = logging.getLogger(__name__)

TOPIC = "pump/readings"
_PAST_ROWS = 3_000


def reading(second: int) -> dict[str, Any]:
    """The flow follows a ten-minute cycle, and the bearing warms with flow and vibration."""
    noise = random.Random(second).gauss
    flow = 120 + 25 * math.sin(2 * math.pi * second / 600) + noise(0, 4)
    vibration = 1.5 + flow / 80 + noise(0, 0.3)
    return {
        "time": datetime.fromtimestamp(second, UTC).isoformat(),
        "flow": round(flow, 2),
        "vibration": round(vibration, 3),
        "bearing_temperature": round(30 + 0.15 * flow + 4 * vibration + noise(0, 0.5), 2),
    }


def write_past(folder: Path, name: str) -> Path:
    """The export from which the plant's data set begins."""
    now, path = int(time.time()), folder / f"{name}.jsonl"
    path.write_text("\n".join(json.dumps(reading(at)) for at in range(now - _PAST_ROWS, now)))
    return path


def publish(server: Server, heartbeat: Path) -> NoReturn:
    """One reading a second. The heartbeat is touched whenever the broker has taken one."""
    while True:
        try:
            with server.named_errors():
                client = connect(server)
                await_login(client)
                client.on_publish = lambda *_: heartbeat.touch()
                last = 0
                while not client.loop(0.1):
                    if (now := int(time.time())) != last:
                        client.publish(TOPIC, json.dumps(reading(last := now)), qos=1)
        except UnavailableError as error:
            log.warning("%s", error)
        time.sleep(1)
