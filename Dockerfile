# The single-pod mode runs this program, and must not have to fetch it.
FROM temporalio/temporal:1.7.0 AS temporal

FROM python:3.11.13-slim-bookworm AS base
# The ssh and ipmi drivers run the first two. With the third, ssh takes a UID that has no name.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends openssh-client ipmitool libnss-wrapper zstd \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 nodeward \
 && useradd --uid 10001 --gid 10001 --create-home --home-dir /var/lib/nodeward nodeward

FROM base AS build
WORKDIR /src
COPY --from=temporal /usr/local/bin/temporal temporal
RUN mkdir /opt/temporal \
 && zstd --long --rm temporal -o "/opt/temporal/$(sha256sum temporal | cut -c -12).zst"
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY nodeward nodeward
# The clouds' SDKs to add, such as aws or gcp,azure.
ARG EXTRAS=
# A server installs nothing, so it needs neither pip nor conda's client. It never imports the
# Kubernetes client's generated classes, so their bytecode goes too.
RUN python -m venv /opt/nodeward \
 && /opt/nodeward/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}" \
 && /opt/nodeward/bin/pip uninstall --yes py-rattler setuptools pip \
 && find /opt/nodeward -regex '.*/kubernetes/.*client/\(api\|models\)/__pycache__/.*' -delete

FROM base
COPY --from=build /opt /opt
COPY deploy/image/temporal /usr/local/bin/temporal
ENV PATH=/opt/nodeward/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NODEWARD_CONFIG=/etc/nodeward/config/nodeward.yaml \
    NODEWARD_DATA=/var/lib/nodeward/temporal
USER 10001:10001
WORKDIR /var/lib/nodeward
EXPOSE 8080
ENTRYPOINT ["nodeward"]
CMD ["serve"]
