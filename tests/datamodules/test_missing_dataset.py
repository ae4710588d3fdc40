import pytest

from fer_kernels.cli.errors import format_error
from fer_kernels.datamodules import (
    ExpWDataModule,
    FER2013DataModule,
    FERPlusDataModule,
    MNISTDataModule,
    RAFDBDataModule,
)
from fer_kernels.errors import UserError


@pytest.mark.parametrize("datamodule_class", [FER2013DataModule, FERPlusDataModule, RAFDBDataModule, ExpWDataModule])
def test_missing_dataset_error_includes_download_url(datamodule_class):
    with pytest.raises(UserError, match=r"directory missing does not exist; .*http.*, or set root"):
        datamodule_class("missing").prepare_data()


@pytest.mark.parametrize(
    ("datamodule_class", "option"), [(FER2013DataModule, "--data.root"), (MNISTDataModule, "--data.download")]
)
def test_missing_dataset_error_names_option_only_in_cli(datamodule_class, option):
    with pytest.raises(UserError) as exception_info:
        datamodule_class("missing").prepare_data()
    assert option not in str(exception_info.value)
    assert option in format_error(exception_info.value)
