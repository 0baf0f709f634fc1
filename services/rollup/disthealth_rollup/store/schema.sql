-- Times are milliseconds since 1970.

-- The one row that says how far the log has been read. It is committed with everything else.
CREATE TABLE progress (json TEXT NOT NULL, checksum INTEGER NOT NULL);

-- The fold's records. They are apart from the columns below so that a scan of those stays short.
CREATE TABLE records (number INTEGER PRIMARY KEY, json TEXT NOT NULL, checksum INTEGER NOT NULL);

-- A withdrawn distribution keeps its row and its last record, in a group with the label 'withdrawn'.
CREATE TABLE distributions (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    group_id INTEGER NOT NULL,
    since INTEGER NOT NULL,
    -- These six are its Troubles.
    moved_at INTEGER NOT NULL,
    failed_at INTEGER,
    broken_at INTEGER,
    broken_by TEXT,
    mended_at INTEGER,
    withdrawn_at INTEGER,
    -- The ids of the distributions before and after it, where its URL has changed.
    predecessor TEXT,
    successor TEXT,
    url TEXT NOT NULL,
    -- What the URL is looked up by, where that is not the URL itself.
    url_key TEXT,
    -- These three are in lower case and without accents.
    title TEXT NOT NULL,
    publisher TEXT NOT NULL,
    words TEXT NOT NULL
);
CREATE INDEX by_url ON distributions (url, id);
CREATE INDEX by_group ON distributions (group_id, url, id);
CREATE INDEX by_since ON distributions (since);
CREATE INDEX by_title ON distributions (title);
CREATE INDEX by_publisher ON distributions (publisher);
CREATE INDEX by_url_key ON distributions (url_key) WHERE url_key IS NOT NULL;
CREATE INDEX by_broken_at ON distributions (broken_at) WHERE broken_at IS NOT NULL;
CREATE INDEX by_mended_at ON distributions (mended_at) WHERE mended_at IS NOT NULL;
CREATE INDEX by_withdrawn_at ON distributions (withdrawn_at) WHERE withdrawn_at IS NOT NULL;

-- Distributions that are alike in everything that they are counted by. A total is a sum of sizes.
CREATE TABLE distribution_groups (
    number INTEGER PRIMARY KEY,
    size INTEGER NOT NULL DEFAULT 0,
    state TEXT NOT NULL,
    label TEXT NOT NULL,
    outcome TEXT,
    problem TEXT,
    failing INTEGER NOT NULL,
    host TEXT NOT NULL,
    format TEXT NOT NULL,
    -- A JSON array of codes.
    warnings TEXT NOT NULL,
    high_value INTEGER NOT NULL,
    -- 'download', 'access', or 'landing' for an access URL beside a download URL.
    link TEXT NOT NULL,
    -- Of the latest request, and 0 if that got no answer.
    status_code INTEGER,
    digest BLOB NOT NULL UNIQUE
);
CREATE INDEX groups_by_host ON distribution_groups (host);
CREATE INDEX groups_by_state ON distribution_groups (state);
CREATE TABLE group_publishers (
    -- The IRI, or else the name.
    key TEXT NOT NULL,
    group_id INTEGER NOT NULL,
    iri TEXT,
    name TEXT,
    PRIMARY KEY (group_id, key)
) WITHOUT ROWID;
CREATE INDEX publishers_by_key ON group_publishers (key);
CREATE INDEX publishers_by_name ON group_publishers (name);
CREATE TABLE group_sources (source TEXT, group_id INTEGER, PRIMARY KEY (source, group_id)) WITHOUT ROWID;

CREATE TABLE datasets (
    number INTEGER PRIMARY KEY,
    -- The IRI, or else the title and the publisher.
    key TEXT NOT NULL UNIQUE,
    total INTEGER NOT NULL,
    usable INTEGER NOT NULL,
    unusable INTEGER NOT NULL,
    failing INTEGER NOT NULL,
    -- Where it declares a frequency: its files, and those of them that are too old. When all are, it is overdue.
    files INTEGER NOT NULL,
    late INTEGER NOT NULL,
    iri TEXT,
    title TEXT,
    plain_title TEXT NOT NULL,
    words TEXT NOT NULL,
    -- A JSON array of [IRI, name].
    publishers TEXT NOT NULL,
    high_value INTEGER NOT NULL
);
CREATE INDEX datasets_by_title ON datasets (plain_title, key);
CREATE INDEX overdue ON datasets (number) WHERE late > 0 AND late = files;
CREATE TABLE memberships (distribution INTEGER, dataset INTEGER, PRIMARY KEY (distribution, dataset)) WITHOUT ROWID;
CREATE INDEX members ON memberships (dataset);

-- A checked distribution entered a group (step 1) or left it (-1). The past is today's sizes less the later steps.
CREATE TABLE moves (
    number INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    distribution INTEGER NOT NULL,
    group_id INTEGER NOT NULL,
    step INTEGER NOT NULL
);
CREATE INDEX moves_by_time ON moves (time);
CREATE INDEX moves_by_distribution ON moves (distribution);

CREATE TABLE news (
    position INTEGER,
    distribution INTEGER,
    time INTEGER NOT NULL,
    group_id INTEGER NOT NULL,
    -- Of a mend: how long it took from the first failure.
    repair_ms INTEGER,
    -- A News without its datasets.
    json TEXT NOT NULL,
    PRIMARY KEY (position, distribution)
) WITHOUT ROWID;
CREATE INDEX news_by_distribution ON news (distribution);
CREATE INDEX repairs ON news (time) WHERE repair_ms IS NOT NULL;

CREATE TABLE updates (
    sequence INTEGER PRIMARY KEY,
    distribution INTEGER NOT NULL,
    -- That distribution, or the one that has its place since it got a new URL.
    heir INTEGER NOT NULL,
    time INTEGER NOT NULL,
    -- The Update as it was published.
    json TEXT NOT NULL
);
CREATE INDEX updates_by_distribution ON updates (distribution);
CREATE INDEX updates_by_heir ON updates (heir);

-- When the monitor was stopped or offline. An outage that goes on has no end.
CREATE TABLE interruptions (start INTEGER NOT NULL, until INTEGER);
