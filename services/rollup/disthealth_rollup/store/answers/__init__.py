"""Answers to queries. Each fits in one message."""

from disthealth_core.messages import queries
from disthealth_rollup.store.answers import counts, datasets, lists, news, periods, trend
from disthealth_rollup.store.encoding import milliseconds
from disthealth_rollup.store.reading import ReadConnection
from disthealth_rollup.store.state import Present


def answer(reader: ReadConnection, query: queries.AnyQuery, present: Present) -> object:
    match query:
        case queries.Search():
            return lists.search(reader, query, present)
        case queries.Declared():
            return lists.declared(reader, query)
        case queries.Describe():
            return lists.describe(reader, query, present)
        case queries.Summarise():
            return counts.summary(reader, query)
        case queries.ListTallies():
            return counts.tallies(reader, query)
        case queries.ListDatasets():
            return datasets.datasets(reader, query)
        case queries.ListNews():
            return news.news(reader, query)
        case queries.TraceTrend():
            return trend.hourly(reader, query, milliseconds(present.now))
        case queries.MeasurePeriod():
            return periods.figures(reader, query, present)
        case queries.ListUpdates():
            return news.updates(reader, query)
        case queries.MeasureAvailability():
            return periods.availability(reader, query, present)
        case queries.SignCheckpoint():
            # It rests on no table.
            return None


def is_lookup(query: queries.AnyQuery) -> bool:
    """It names the few distributions that it is about."""
    if isinstance(query, queries.Search):
        return query.id is not None or query.url is not None or 0 < len(query.ids or query.urls or ()) <= 100
    return isinstance(query, queries.Describe)
