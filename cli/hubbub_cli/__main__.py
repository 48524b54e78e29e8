import sys

from hubbub_cli.main import main

sys.exit(main())
