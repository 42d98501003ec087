"""Writing the services' configuration from the templates in etc/."""

import os
from pathlib import Path

import jinja2

from tools.cloud import certificate, layout

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("etc")),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
)
TEMPLATES.globals.update(vars(layout))
PLAIN = [
    "bmcs.yaml",
    "clouds.yaml",
    "glance-api.conf",
    "heat.conf",
    "keystone.conf",
    "nova.conf",
    "nova-scheduler-2.conf",
    "placement.conf",
    "prometheus.yml",
    "rabbitmq.conf",
]


def _render(template: str, **values: object) -> str:
    return TEMPLATES.get_template(f"{template}.j2").render(values)


def write_daemon(name: str, more: str = "") -> None:
    """more is appended, so its options win."""
    (layout.ETC / f"{name}.conf").write_text(_render("kdqn.conf", name=name) + more)


def write_real_host(host: str, more: str = "") -> None:
    """more is appended to nova-compute's file."""
    etc = layout.REAL_DATA / host / "etc"
    (etc / "libvirt").mkdir(parents=True, exist_ok=True)
    for file in ("hosts", "libvirt/libvirtd.conf", "libvirt/qemu.conf"):
        (etc / file).write_text(_render(Path(file).name, host=host))
    cores = sorted(os.sched_getaffinity(0))[:2]
    compute = _render("real-compute.conf", host=host, cores=cores)
    (layout.ETC / f"{host}.conf").write_text(compute + more)


def write_all() -> None:
    for file in PLAIN:
        (layout.ETC / file).write_text(_render(file))
    (layout.ETC / "bmcs.yaml").chmod(0o600)
    (settings := layout.ETC / "horizon/local/local_settings.py").parent.mkdir(0o700, True, True)
    settings.write_text(_render("local_settings.py"))
    settings.with_name("__init__.py").touch()
    certificate.write(layout.ETC / "bmc.crt", layout.ETC / "bmc.key")
    for host in layout.HOSTS | layout.SPARE_HOSTS:
        (layout.ETC / f"{host}.conf").write_text(_render("compute.conf", host=host))
    write_daemon("kdqn")
    write_daemon("kdqn-2")
