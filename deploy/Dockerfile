# From the repository's root: docker build -f deploy/Dockerfile -t streamfuse:0.1.0 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /opt/source
COPY pyproject.toml constraints.txt README.md ./
COPY streamfuse streamfuse
RUN python3 -m venv /opt/streamfuse \
    && /opt/streamfuse/bin/pip install --no-cache-dir -c constraints.txt '.[avro,msk,protobuf]' \
    && /opt/streamfuse/bin/pip uninstall -y pip setuptools
COPY deploy/image ./
RUN install -m 755 with-kernels /opt/streamfuse/bin/ \
    && mkdir /opt/streamfuse/kernels \
    && NUMBA_CACHE_DIR=/opt/streamfuse/kernels /opt/streamfuse/bin/with-kernels \
        /opt/streamfuse/bin/python -P compile_kernels.py \
    && chmod -R a+rX /opt/streamfuse

FROM python:3.11-slim-bookworm
COPY --from=build /opt/streamfuse /opt/streamfuse
ENV PATH=/opt/streamfuse/bin:$PATH
ENV NUMBA_CACHE_DIR=/tmp/kernels
USER 65532:65532
EXPOSE 9464
ENTRYPOINT ["with-kernels", "streamfuse"]
CMD ["run", "--config", "/etc/streamfuse/streamfuse.yaml"]
