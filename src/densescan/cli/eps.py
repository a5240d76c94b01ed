"""`densescan eps`: suggest an eps for a file."""

import pyarrow as pa

from densescan.cli import options as shared
from densescan.cli import summary
from densescan.cli.options import Options
from densescan.cli.reading import read_features, transformed
from densescan.engine.eps.sweep import sweep
from densescan.tables.formats.json_files import records_of, to_json
from densescan.tables.write import check_destinations

_FACTORS = (0.5, 0.7, 0.85, 1, 1.2, 1.5, 2)


def run(options: Options) -> None:
    shared.check_column_options(options)
    search = shared.search_options(options)
    check_destinations([options.file], [(options.plot, shared.picture_endings(options))])
    data, metric = read_features(options)
    _, X = transformed(options, data)
    with data.naming_cells():
        swept = sweep(X, options.min_samples, metric, **search)
    eps = shared.rounded(swept.suggest_eps())
    table = pa.table(swept.table([shared.rounded(eps * factor) for factor in _FACTORS]))
    if options.plot:
        from densescan.cli.pictures import write_eps_plot

        write_eps_plot(options.plot, swept, eps, options.min_samples, metric)
    if options.json:
        facts = {"columns": data.choice.features, "metric": metric, "eps": eps}
        print(to_json(facts | {"table": list(records_of(table))}))
        return
    print(summary.columns_line(data), f"Suggested: {shared.eps_option(eps, metric)}", sep="\n")
    print(f"\n{'eps':>12} {'clusters':>9} {'noise':>7} {'largest':>8}")
    for radius, clusters, noise, largest in zip(*table.to_pydict().values(), strict=True):
        mark = "  <" if radius == eps else ""
        print(f"{radius:>12.10g} {clusters:>9,} {noise:>7.1%} {largest:>8.1%}{mark}")
