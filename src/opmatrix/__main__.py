from opmatrix.cli.main import main

raise SystemExit(main())
