import sys

from scaleloom._cli import main

sys.exit(main())
