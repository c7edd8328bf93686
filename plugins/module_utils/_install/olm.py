"""The OLM provider. Approval is manual, so a version moves only when we approve the plan for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from .._base.data import compact, dig
from .._base.task import Change, Error, Json, Task
from .._base.text import release_number
from .._kube.client import Client
from .._kube.converge import OWNER, converge, gitops_tool, is_ours, remove, surplus
from .._kube.kinds import CATALOG_SOURCE, CSV, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION, title
from .._kube.obstacles import Obstacle, require_ready
from .._kube.pods import condition, is_true
from .._kube.watch import Watcher
from .addons import Addon, Package
from .provider import US, Installed, Wanted
from .site import Site, env_list

_MARKETPLACE = "openshift-marketplace"
# A catalog that is starting fails resolution for a while.
_FAILURES = {"ResolutionFailed": 60, "BundleUnpackFailed": 0, "InstallPlanFailed": 0}


def _package(addon: Addon) -> Package:
    if not addon.package:
        raise Error(f"OpenShift has no package for {addon.name}.")
    return addon.package


def _owner(addon: Addon) -> str:
    return f"{addon.name}.olm"


def _version(csv: str | None) -> str | None:
    return csv and csv.partition(".")[2]


def _order(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


class OlmProvider:
    def __init__(self, client: Client, task: Task, site: Site) -> None:
        self._client, self._task, self._site = client, task, site

    def _subscription(self, addon: Addon) -> Json | None:
        """Anyone's. One that is still installing has no workload to be found by."""
        name = _package(addon).name
        return next((item for item in self._client.items(SUBSCRIPTION) if item["spec"]["name"] == name), None)

    def find(self, addon: Addon) -> Installed | None:
        subscription = self._subscription(addon)
        if not subscription:
            return None
        owner = US if is_ours(subscription) else gitops_tool(subscription) or "OLM"
        version = _version(dig(subscription, "status", "installedCSV"))
        return Installed(owner, subscription["metadata"]["namespace"], version and addon.spell(version))

    def csv(self, addon: Addon) -> Json:
        subscription = self._subscription(addon)
        name = dig(subscription, "status", "installedCSV")
        return self._client.get(CSV, name, subscription["metadata"]["namespace"]) if subscription and name else {}

    def apply(self, wanted: Wanted, installed: Installed | None, prepare: Callable[[], None]) -> None:
        addon, current = wanted.addon, installed and installed.version
        if current and wanted.version and _order(wanted.version) < _order(current):
            raise Error(
                f"{addon.name} is at {current}, and OLM cannot go back to {wanted.version}. Uninstall it first."
            )
        live = self._subscription(addon) if installed else None
        objects = [*self._group(wanted), self._new_subscription(wanted, live if current else None)]
        prepare()
        if live and not current and live["spec"].get("startingCSV") != objects[-1]["spec"].get("startingCSV"):
            remove(self._client, self._task, [live])  # OLM would keep to the plan that it has already made.
        converge(self._client, self._task, _owner(addon), objects)
        if current and wanted.version != current:
            before, after = {"version": current}, {"version": wanted.version}
            self._task.record(Change("update", f"Operator {addon.name}", before, after, not self._task.check))
        if self._task.check and live and not current:
            # An earlier run left the Subscription, and its plan is still to be approved.
            self._task.record(Change("create", f"Operator {addon.name}", {}, {"version": wanted.version}, False))
        if not self._task.check:
            require_ready(self._client, self._task, lambda watcher: self._advance(watcher, wanted), self._site.timeout)

    def _group(self, wanted: Wanted) -> list[Json]:
        package = _package(wanted.addon)
        targets = [wanted.namespace] if package.own_namespace else []
        # With two groups in a namespace, OLM installs nothing there.
        for group in self._client.items(OPERATOR_GROUP, wanted.namespace):
            if group["metadata"].get("labels", {}).get(OWNER) != _owner(wanted.addon):
                if dig(group, "spec", "targetNamespaces", default=[]) != targets:
                    needs = f"only {wanted.namespace}" if targets else "all namespaces"
                    raise Error(
                        f"{title(group)} does not target {needs}, as {package.name} needs. Choose another namespace."
                    )
                return []
        return [OPERATOR_GROUP.new(package.name, wanted.namespace, spec=compact({"targetNamespaces": targets}))]

    def _new_subscription(self, wanted: Wanted, live: Json | None) -> Json:
        package = _package(wanted.addon)
        namespace, __, catalog = (self._site.catalog or package.catalog).rpartition("/")
        if not self._client.get(CATALOG_SOURCE, catalog, namespace or _MARKETPLACE):
            raise Error(
                f"There is no CatalogSource {namespace or _MARKETPLACE}/{catalog}. Name yours in gpuready_catalog."
            )
        minor = ".".join(map(str, release_number(wanted.version)[:2])) if wanted.version else ""
        first = f"{package.name}.{package.version_prefix}{wanted.version.lstrip('v')}" if wanted.version else None
        spec = {
            "name": package.name,
            "channel": package.channel.format(minor=minor),
            "source": catalog,
            "sourceNamespace": namespace or _MARKETPLACE,
            "installPlanApproval": "Manual",
            "startingCSV": live["spec"].get("startingCSV") if live else first,
            "config": {"env": env_list(self._site.proxy_env())},
        }
        return SUBSCRIPTION.new(package.name, wanted.namespace, spec=compact(spec))

    def _advance(self, watcher: Watcher, wanted: Wanted) -> Iterator[Obstacle]:
        """Approve the plans that lead to the wanted version, and say what is still in the way."""
        name, namespace = _package(wanted.addon).name, wanted.namespace
        subscriptions = watcher.objects(SUBSCRIPTION, namespace=namespace)
        subscription = next((item for item in subscriptions if item["metadata"]["name"] == name), {})
        installed = dig(subscription, "status", "installedCSV")
        version = _version(installed)
        if version and _order(version) >= _order(wanted.version or version):
            csv = next(
                (item for item in watcher.objects(CSV, namespace=namespace) if item["metadata"]["name"] == installed),
                {},
            )
            phase, message = (dig(csv, "status", key, default="") for key in ("phase", "message"))
            if phase != "Succeeded":
                patience = 30 if phase == "Failed" else self._site.timeout
                yield Obstacle(
                    None, "csv", f"{installed} is {phase or 'missing'}. {message}", "Correct what OLM names.", patience
                )
            return
        for kind, patience in _FAILURES.items():
            if is_true(subscription, kind):
                message = condition(subscription, kind).get("message", "")
                final = "constraints not satisfiable" in message
                fix = "Check the version, and that the catalog has this package and channel."
                yield Obstacle(
                    None, "olm-failed", f"OLM cannot install {name}: {message}", fix, 5 if final else patience
                )
                return
        reference = dig(subscription, "status", "installPlanRef", "name")
        for plan in watcher.objects(INSTALL_PLAN, namespace=namespace):
            if plan["metadata"]["name"] == reference and not plan["spec"]["approved"]:
                yield from self._approve(plan, name, wanted.version, version)
        if dig(subscription, "status", "state") == "AtLatestKnown" and version:
            evidence = f"The catalog has nothing after {installed} that leads to {wanted.version}."
            yield Obstacle(None, "olm-failed", evidence, "Check the version.", patience=90)
        yield Obstacle(None, "olm", f"OLM is installing {name}.")

    def _approve(self, plan: Json, package: str, wanted: str | None, current: str | None) -> Iterator[Obstacle]:
        offered = plan["spec"]["clusterServiceVersionNames"]
        version = _version(offered[0]) or ""
        if len(offered) > 1 or offered[0].partition(".")[0] != package:
            evidence = f"{title(plan)} would install {', '.join(offered)}, and we asked only for {package}."
            yield Obstacle(
                None, "olm-failed", evidence, "Approve it yourself, or use a namespace of its own.", patience=0
            )
        elif wanted and (_order(version) > _order(wanted) or (not current and _order(version) != _order(wanted))):
            evidence = f"OLM offers {offered[0]}, not {wanted}."
            yield Obstacle(None, "olm-failed", evidence, "Ask for the version that it offers.", patience=15)
        else:
            self._client.merge(plan, {"spec": {"approved": True}})
            plan["spec"]["approved"] = True
            self._task.record(Change("approve", title(plan), {}, {"clusterServiceVersionNames": offered}))

    def remove(self, addon: Addon) -> None:
        csv = self.csv(addon)
        subscriptions = surplus(self._client, _owner(addon), [SUBSCRIPTION])
        # Without the Subscription first, OLM would put the CSV back.
        remove(self._client, self._task, [*subscriptions, csv] if csv else subscriptions)
        for group in surplus(self._client, _owner(addon), [OPERATOR_GROUP]):
            if all(map(is_ours, self._client.items(SUBSCRIPTION, group["metadata"]["namespace"]))):
                remove(self._client, self._task, [group])
