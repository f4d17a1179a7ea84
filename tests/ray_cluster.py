"""A real Ray cluster on this host's loopback. Ray must not have been imported yet."""

import os
import secrets
import tempfile
from contextlib import contextmanager
from unittest import mock

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray on loopback.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}
_NODE = {"num_cpus": 1, "object_store_memory": 200_000_000, "node_ip_address": "127.0.0.1"}


@contextmanager
def two_nodes():
    """Sets RAY_ADDRESS, and gives a function that kills the second node."""
    # Not under pytest's folder, since the path of a socket must be short.
    with (
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, _ENVIRONMENT | {"RAY_TMPDIR": folder}),
    ):
        import ray
        from ray.cluster_utils import Cluster

        # With the dashboard and usage reports off, Ray still starts the dashboard's process, which
        # asks cloud metadata services where it runs.
        with mock.patch("ray._private.node.Node.start_api_server"):
            head = _NODE | {"include_dashboard": False}
            cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            second = cluster.add_node(**_NODE)
            os.environ["RAY_ADDRESS"] = cluster.address
            yield lambda: second.kill_all_processes(check_alive=False, allow_graceful=False)
        finally:
            ray.shutdown()
            cluster.shutdown()
