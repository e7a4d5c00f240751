"""One table of cases (`cases`), compared with peers (`compare`) and across commits (`history`)."""
