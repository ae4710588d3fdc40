# setuptools installs the directory app/ as `fer_kernels.app`, but mypy does not read that mapping and analyzes the
# directory as `app`. This stub re-exports the modules that are imported from outside app/, so that those imports are
# type-checked against the source. Import them as `from fer_kernels.app import server`.
from app import registry as registry
from app import server as server
from app import uploads as uploads
