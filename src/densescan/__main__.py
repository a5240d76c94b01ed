from densescan.cli.main import main

raise SystemExit(main())
