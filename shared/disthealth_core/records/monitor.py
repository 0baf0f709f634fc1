"""What the monitor notes about itself."""

from datetime import datetime

from disthealth_core.records.store import Records

# The active scheduler writes this every 2 s. The log may be quiet for a day, so it does not show when a stop began.
LAST_WATCHED, LAST = Records("scheduler", datetime), "last-watched"
