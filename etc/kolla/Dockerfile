# kolla's nova-scheduler image, with the plugin. Build it from the top of a clone:
#   docker build -f etc/kolla/Dockerfile --build-arg BASE=IMAGE -t NEW_IMAGE .
ARG BASE
FROM ${BASE}

# The base image ends as nova, and root owns its environment.
USER root
COPY LICENSE README.md pyproject.toml setup.cfg /tmp/nova-kdqn/
COPY nova_kdqn /tmp/nova-kdqn/nova_kdqn
COPY daemon /tmp/nova-kdqn/daemon
COPY dashboard /tmp/nova-kdqn/dashboard
# Nova has all that the plugin needs, at versions that must stay as they are.
RUN /var/lib/kolla/venv/bin/python -m pip install --no-cache-dir --no-deps /tmp/nova-kdqn \
    && rm -r /tmp/nova-kdqn
USER nova
