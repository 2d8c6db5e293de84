"""From an instance's settings to its site, and from a site to its engine."""

import json
import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.config.instances import Instance
from dgl_bot.config.settings import Settings
from dgl_bot.fleet.engine import Engine, EngineError
from dgl_bot.reports import machines as words
from dgl_bot.store.models import Site


def address_of(instance: Instance | None) -> str | None:
    if instance and instance.kubernetes:
        reach = instance.kubernetes.model_dump(mode="json", include={"kubeconfig", "context", "namespace"})
        return json.dumps(["kubernetes", reach], sort_keys=True)
    if instance and instance.ec2:
        reach = instance.ec2.model_dump(mode="json", include={"region", "endpoint_url"})
        return json.dumps(["ec2", reach], sort_keys=True)
    return None


def addresses(settings: Settings) -> set[str]:
    return set(filter(None, map(address_of, settings.instances.values())))


def site_for(session: Session, instance: Instance) -> Site:
    """The caller holds the fleet's lock."""
    address = address_of(instance)
    known = session.scalar(select(Site).filter_by(address=address))
    return known or Site(address=address, owner=secrets.token_hex(8), due_at=0)


def connect(site: Site) -> Engine:
    kind, reach = json.loads(site.address)
    try:
        if kind == "kubernetes":
            from dgl_bot.fleet.kubernetes import Kubernetes

            return Kubernetes(site.owner, **reach)
        from dgl_bot.fleet.ec2 import Ec2

        return Ec2(site.owner, **reach)
    except ImportError:
        raise EngineError(words.lacks_extra(kind), permanent=True) from None
