# Any glibc image with Python 3.11 or later and its venv module will do. There is no CUDA base:
# the NVIDIA container runtime mounts the host's own libnvidia-ml.so.1, which must match its driver.
ARG BASE=docker.io/library/python:3.13-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ONLY_BINARY=:all:
WORKDIR /source
COPY deploy/image/ ./
RUN python3 -m venv /opt/build \
    && python3 -m venv --without-pip /opt/rigvitals \
    && /opt/build/bin/pip install --require-hashes --requirement build-requirements.txt \
    && /opt/build/bin/pip --python /opt/rigvitals/bin/python install --require-hashes --requirement requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY exporter/ exporter/
# With no index, a dependency that requirements.txt lacks fails the build.
RUN /opt/build/bin/hatchling build --target wheel \
    && /opt/build/bin/pip --python /opt/rigvitals/bin/python install --no-index dist/*.whl

FROM ${BASE}
LABEL org.opencontainers.image.title="rigvitals" \
      org.opencontainers.image.description="Host and NVIDIA GPU vital signs for Prometheus" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/rigvitals /opt/rigvitals
ENV PATH=/opt/rigvitals/bin:/usr/local/bin:/usr/bin:/bin \
    RIGVITALS_DEFAULT_LISTEN=:9484 \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=utility
USER 65532:65532
EXPOSE 9484
ENTRYPOINT ["rigvitals"]
CMD ["serve"]
