FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/moorage && /opt/moorage/bin/pip install --no-cache-dir .

FROM python:3.13-slim
COPY --from=build /opt/moorage /opt/moorage
ENV PATH=/opt/moorage/bin:$PATH
USER 65532:65532
ENTRYPOINT ["moorage"]
CMD ["run"]
