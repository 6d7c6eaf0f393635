# From the repository's root: docker build -f deploy/Dockerfile -t gatepost .
# For servers that need Node or uv, build your own image FROM this one.
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY requirements.lock ./
RUN python -m venv /opt/gatepost && /opt/gatepost/bin/pip install --no-cache-dir --require-hashes -r requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY proxy proxy
COPY policies policies
COPY upstreams upstreams
COPY mock_servers mock_servers
RUN /opt/gatepost/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim-bookworm
# tini reaps the processes that servers leave behind.
RUN apt-get update && apt-get install -y --no-install-recommends tini && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp --shell /usr/sbin/nologin gatepost \
    && install -d -o gatepost -g gatepost /var/lib/gatepost
COPY --from=build /opt/gatepost /opt/gatepost
ENV PATH=/opt/gatepost/bin:$PATH \
    GATEPOST_CONFIG=/etc/gatepost/config/gatepost.yaml \
    GATEPOST_STATE_DIR=/var/lib/gatepost/state
USER 10001:10001
VOLUME /var/lib/gatepost
EXPOSE 8750 8751
HEALTHCHECK --interval=10s --start-period=20s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8751'); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "--", "gatepost"]
CMD ["serve", "--listen", "0.0.0.0:8750", "--admin-listen", "0.0.0.0:8751", "--log-format", "json"]
