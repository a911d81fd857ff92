from rigvitals.cli import main

raise SystemExit(main())
