# One image for every service and command. From the repository's root:
#   docker build -f deploy/Dockerfile -t disthealth .
FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
# As constraints, the lock fixes each version without bringing in the development tools.
RUN uv venv /opt/disthealth && uv pip install --python /opt/disthealth --constraints requirements.lock .

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home disthealth && install -d -o disthealth -m 700 /data
COPY --from=build /opt/disthealth /opt/disthealth
# For `disthealth up`, which runs a broker of its own.
COPY --from=nats:2.15 /nats-server /usr/local/bin/nats-server
ENV PATH=/opt/disthealth/bin:$PATH DISTHEALTH_DATA_DIR=/data DISTHEALTH_HOST=0.0.0.0
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["disthealth"]
CMD ["up"]
