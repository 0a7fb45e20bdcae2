"""What the work costs with no SDK at all, as programs for `python -c`.

A start floor is timed whole. A call floor defines send(), and reports one call. A bound only sleeps and calls.
"""

from dataclasses import dataclass

from benchmarks.cases import LATENCY_MS, SLEEP_S

SIGNER = (
    "from botocore.auth import SigV4Auth\nfrom botocore.awsrequest import AWSRequest\n"
    "from botocore.credentials import Credentials\n"
)
START_FLOORS = {
    "interpreter": "",
    "asyncio": "import asyncio, json",
    "boto3-client": "import boto3; boto3.client('lambda')",
    "botocore-client": "import botocore.session as s; s.get_session().create_client('lambda')",
    "signer+urllib3": SIGNER + "import urllib3; urllib3.PoolManager()",
    "signer+http.client": SIGNER + "import http.client",
    "stdlib-only": "import asyncio, json, hmac, hashlib, ssl",
    "stdlib+ca-store": "import asyncio, json, hmac, hashlib, ssl; ssl.create_default_context()",
    "stdlib+model": "import asyncio, json, hmac, hashlib, ssl, pydantic\nclass M(pydantic.BaseModel): n: int",
    "pydantic-import": "from pydantic import TypeAdapter",
    "pydantic-adapter": "from pydantic import TypeAdapter; TypeAdapter(dict[str, int]).validate_json('{}')",
}
START_REPORT = """
import time; cpu = time.process_time()
rss = [int(line.split()[1]) / 1024 for line in open('/proc/self/status') if line.startswith('VmHWM')][0]
print('{"cpu_ms": %f, "rss_mb": %f}' % (cpu * 1000, rss))
"""
SIGNED = (
    SIGNER
    + """
import json, sys, urllib.parse, uuid
port = int(sys.argv[1])
path = f"/2025-12-01/durable-executions/{urllib.parse.quote(sys.argv[2], safe='')}/checkpoint"
signer = SigV4Auth(Credentials('testing', 'testing'), 'lambda', 'us-east-1')
def send(**fields):
    body = json.dumps({**fields, 'ClientToken': str(uuid.uuid4())}).encode()
    request = AWSRequest('POST', f'http://127.0.0.1:{port}{path}', {'Content-Type': 'application/json'}, body)
    signer.add_auth(request)
    return json.loads(post(dict(request.headers), body))
"""
)
CALL_FLOORS = {
    "boto3": """
import boto3, sys
client = boto3.client('lambda')
def send(**fields): return client.checkpoint_durable_execution(DurableExecutionArn=sys.argv[2], **fields)
""",
    "signer+urllib3": SIGNED
    + """
import urllib3
pool = urllib3.HTTPConnectionPool('127.0.0.1', port)
def post(headers, body): return pool.urlopen('POST', path, body, headers).data
""",
    "signer+socket": SIGNED
    + r"""
import socket
sock = socket.create_connection(('127.0.0.1', port))
sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
reader = sock.makefile('rb')
def post(headers, body):
    lines = ''.join(f'{k}: {v}\r\n' for k, v in headers.items())
    head = f'POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{lines}Content-Length: {len(body)}\r\n\r\n'
    sock.sendall(head.encode() + body)
    while line := reader.readline().strip():
        if line.lower().startswith(b'content-length:'): length = int(line[15:])
    return reader.read(length)
""",
}
STEP = """
import json, time
token = sys.argv[3]
def record(i):
    global token
    step = {'Id': f'{i:064}', 'Type': 'STEP', 'SubType': 'Step', 'Name': 'step'}
    updates = [{**step, 'Action': 'START'}, {**step, 'Action': 'SUCCEED', 'Payload': '1'}]
    token = send(CheckpointToken=token, Updates=updates)['CheckpointToken']
"""
CALL_REPORT = """
for i in range(-20, 500):
    if i == 0: wall, cpu = time.monotonic(), time.process_time()
    record(i)
print(json.dumps({'wall_ms': (time.monotonic() - wall) * 2, 'cpu_ms': (time.process_time() - cpu) * 2}))
"""
BOUND_REPORT = """
record(-1)
wall = time.monotonic()
for _ in range(sleeps): time.sleep(sleep_s)
for i in range(calls): record(i)
print(json.dumps({'wall_ms': (time.monotonic() - wall) * 1000}))
"""
# Per case: the sleeps and the service calls that no SDK can overlap. A map's lane need not wait for its checkpoint.
BOUNDS = {
    "seq-200-10ms": (0, 200),
    "fanout-1000-c100": (10, 1),
    "fanout-1000-all": (1, 1),
    "bulk-2000-c100": (20, 1),
    "suspend-step-wait": (0, 2),
    "suspend-2-waits": (0, 1),
    "cancel": (1, 1),
}


@dataclass(frozen=True)
class Floor:
    program: str
    latency_ms: int | None = None  # None: it calls no service, and the whole process is timed


def bound(sleeps: int, calls: int) -> Floor:
    settings = f"sleeps, sleep_s, calls = {sleeps}, {SLEEP_S}, {calls}"
    return Floor(CALL_FLOORS["signer+socket"] + STEP + settings + BOUND_REPORT, LATENCY_MS)


FLOORS = {
    **{f"start-{name}": Floor(program + START_REPORT) for name, program in START_FLOORS.items()},
    **{f"call-{name}": Floor(program + STEP + CALL_REPORT, 0) for name, program in CALL_FLOORS.items()},
    **{f"bound-{name}": bound(*counts) for name, counts in BOUNDS.items()},
}
