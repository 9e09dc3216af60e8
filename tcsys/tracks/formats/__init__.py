"""A reader or writer for each file format of tracks and forecasts.

A new track format takes one module here with two functions, a row of `TRACK_FORMATS` in `tcsys/tracks/read.py`,
and a test. tests/tracks/test_new_format.py is a whole example.

Both functions get a `tcsys.core.files.SourceFile`, which is one file, already unpacked. It has the bytes as `data`,
the text as `utf8` (bytes, with plain newlines), and the first lines as `head` (strings).

`is_xyz(source) -> bool` recognises the format by content, usually from `source.head`. It is shown files of every
other format too, and must not raise an error for them.

`read_xyz(source) -> pd.DataFrame` returns a row for each fix, in any order, with these columns:

    storm         required  text that identifies the storm
    time          required  UTC, as datetime64 with no zone
    lat           required  degrees north
    lon           required  degrees east, from -360 to 360
    line          required  the fix's line in the file, from 1, for messages
    name          optional  the storm's name, or ""
    wind_kt       optional  maximum sustained wind in knots; NaN or 0 if unknown
    wind_minutes  optional  the period over which that wind is averaged
    pressure_hpa  optional  central pressure; NaN or 0 if unknown
    stage         optional  a word from `tcsys.tracks.stages`, such as "tropical"
    season        optional  by default, that of the storm's first fix
    basin         optional  IBTrACS's code, such as "WP", for `--basin`

Other columns are ignored. For a line that it cannot read, it raises `source.error(line, problem)`. It need not
sort, drop repeats, wrap longitudes or check ranges: `read_tracks` does those for every format.

The format's row is `TableFormat("XYZ", is_xyz, one_by_one(read_xyz), origin="XYZ")`, above the row for CSV. For
speed, a reader may instead take a list of sources, without `one_by_one`. It then adds the column `file`, which
is each row's index into that list.

A forecast format is the same, with a row of `FORECAST_FORMATS`. Its reader returns `storm`, `init`, `lead` (whole
hours), `model`, `lat`, `lon` and `line`, and any of `tcsys.tracks.tables.FORECAST_EXTRAS`.
"""
