"""The command: deploy, check, report, delete."""

import argparse
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from .bundle import bundle
from .checks import CHECKS
from .deployment import Deployment, DeploymentError
from .findings import Finding, Verdict
from .report import all_held, as_json, as_table
from .running import AT_ONCE, run_checks

ALL_HELD, NOT_ALL_HELD, COULD_NOT_RUN, LEFT_BEHIND, INTERRUPTED = 0, 1, 2, 3, 130

_SERVE = "durable-execution serve --template first_run/serve.yaml"
_SERVED_FUNCTION = "FirstRun"
_FAULTS = (BotoCoreError, ClientError, DeploymentError)


def main(argv: Sequence[str] | None = None) -> int:
    options = _options(argv)
    try:
        if options.endpoint_url:
            return _on_serve(options)
        return _on_aws(boto3.Session(profile_name=options.profile, region_name=options.region), options)
    except NoCredentialsError:
        _say("No AWS credentials were found. Sign in, or name a profile with --profile.")
    except _FAULTS as error:
        _say(str(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    return COULD_NOT_RUN


def interrupt_on_signals() -> None:
    """Makes a kill or a closed terminal clean up as Ctrl-C does."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is not signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)


def _options(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m first_run",
        description="Deploys a small stack, checks what the SDK assumes of Lambda, prints what held, and deletes it.",
    )
    parser.add_argument("--profile", help="the AWS profile to use")
    parser.add_argument("--region", help="the Region to deploy in")
    parser.add_argument("--yes", action="store_true", help="create the stack without asking")
    parser.add_argument("--keep", action="store_true", help="leave the stack and its bucket in place")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument("--only", nargs="+", choices=CHECKS, metavar="CHECK", help="run only these checks")
    parser.add_argument("--endpoint-url", metavar="URL", help=f"deploy nothing, and check `{_SERVE}` at this URL")
    options = parser.parse_args(argv)
    if options.endpoint_url is not None:
        if options.keep or options.profile or options.region:
            parser.error("--endpoint-url deploys nothing, so leave out --keep, --profile and --region")
        if not options.endpoint_url.startswith(("http://", "https://")) or not _has_host(options.endpoint_url):
            parser.error("--endpoint-url needs the URL that serve prints, such as http://127.0.0.1:9014")
    return options


def _has_host(url: str) -> bool:
    try:
        return bool(urlsplit(url).hostname) and urlsplit(url).port != 0
    except ValueError:
        return False


def _on_serve(options: argparse.Namespace) -> int:
    # serve checks no signature, so it is given no real credentials.
    session = boto3.Session("local", "local", region_name="us-east-1")
    config = Config(proxies={}, retries={"total_max_attempts": 1})
    client = session.client("lambda", endpoint_url=options.endpoint_url, config=config)
    try:
        return _check(client, _SERVED_FUNCTION, f"{options.endpoint_url}, which is not AWS", options, len(CHECKS))
    except _FAULTS as error:
        _say(f"{error}\nStart the server from the root of the checkout: {_SERVE}")
        return COULD_NOT_RUN
    finally:
        client.close()


def _on_aws(session: Any, options: argparse.Namespace) -> int:
    if not session.region_name:
        raise DeploymentError("No Region is set. Name one with --region, or set AWS_DEFAULT_REGION.")
    deployment = Deployment(session, options.profile)
    _say(deployment.plan())
    _say("Both are left in place." if options.keep else "Both are deleted at the end, also after a failure or Ctrl-C.")
    if not options.yes and not _agreed():
        raise DeploymentError("Nothing was created. To go ahead, answer y or pass --yes.")
    try:
        _say("Deploying.")
        deployment.create(bundle())
        target = f"{deployment.functions.meta.endpoint_url}, account {deployment.account}"
        status = _check(deployment.functions, deployment.name, target, options, AT_ONCE)
    except _FAULTS as error:
        _say(f"{error}\ndocs/first-run.md lists the permissions that a run needs.")
        status = COULD_NOT_RUN
    except KeyboardInterrupt:
        status = INTERRUPTED
    finally:
        tidy = _clean_up(deployment, options.keep)
    return status if tidy else LEFT_BEHIND


def _agreed() -> bool:
    if not sys.stdin.isatty():
        return False
    _say("Go ahead? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _check(client: Any, function: str, target: str, options: argparse.Namespace, at_once: int) -> int:
    names = [name for name in CHECKS if not options.only or name in options.only]
    unfinished = Finding(Verdict.UNCHECKED, "The run ended first")
    findings = dict.fromkeys(names, unfinished)
    try:
        for name, finding in run_checks(client, function, names, at_once):
            findings[name] = finding
            _say(f"{name}: {finding.verdict}")
    finally:
        if any(finding is not unfinished for finding in findings.values()):
            print((as_json if options.json else as_table)(findings, target), flush=True)
    return ALL_HELD if all_held(findings) else NOT_ALL_HELD


def _clean_up(deployment: Deployment, keep: bool) -> bool:
    """Returns whether the account is left as the user asked."""
    if not deployment.by_hand():
        return True
    if keep:
        _say(f"Kept. To delete:\n{deployment.by_hand()}")
        return True
    try:
        _say("Deleting.")
        problems = deployment.delete()
    except KeyboardInterrupt:
        problems = ["The deletion was interrupted."]
    _say("\n".join([*problems, "To delete what is left:", deployment.by_hand()]) if problems else "Deleted.")
    return not problems


def _say(text: str) -> None:
    with suppress(OSError):  # a closed terminal must not stop the clean-up
        print(text, file=sys.stderr, flush=True)
