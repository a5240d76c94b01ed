from densescan.cli.main import console

raise SystemExit(console())
