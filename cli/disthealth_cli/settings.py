"""From options, as users give them, to the settings that each part takes."""

from dataclasses import replace

from disthealth._http.web import WebSettings
from disthealth_catalog.reader import SourceLimits
from disthealth_cli.options import DeepOptions, LoadOptions, SourceOptions, WebOptions
from disthealth_cli.strict import StrictSettings
from disthealth_importer.limits import ImportLimits


def web_settings(options: WebOptions) -> WebSettings:
    return WebSettings(
        timeout_s=options.timeout,
        silence_s=options.stall_timeout,
        allow_private=options.allow_private,
        contact=options.contact,
        ca_bundle=options.ca_bundle,
    )


def source_limits(options: SourceOptions) -> SourceLimits:
    return SourceLimits(max_bytes=options.max_source_size, max_pages=options.max_pages)


def import_limits(options: DeepOptions) -> ImportLimits:
    limits = ImportLimits(
        max_download_bytes=options.max_download, max_expansion=options.max_expansion, max_time_s=options.max_import_time
    )
    return replace(limits, processes=options.parse_processes or limits.processes)


def strict_settings(load: LoadOptions, importing: DeepOptions, *, deep: bool, max_per_dataset: int) -> StrictSettings:
    return StrictSettings(
        deep=deep,
        concurrency=load.concurrency,
        per_host=load.per_host,
        max_per_dataset=max_per_dataset,
        imports=importing.imports,
        limits=import_limits(importing),
    )
