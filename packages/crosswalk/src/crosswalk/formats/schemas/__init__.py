"""The types from which the JSON Schemas in this folder are generated, by file."""

from crosswalk.formats.batch_v1 import Batch
from crosswalk.formats.build_v2 import BuildV1, BuildV2
from crosswalk.formats.grid_v1 import Grid
from crosswalk.formats.items_v1 import Item
from crosswalk.formats.records_v1 import BenchmarkResult, FirstTest, FolderRecord, FrozenCode, RunRecord

TYPES = {
    "crosswalk_batch_v1": Batch,
    "crosswalk_build_v1": BuildV1,
    "crosswalk_build_v2": BuildV2,
    "crosswalk_code_v1": FrozenCode,
    "crosswalk_first_test_v1": FirstTest,
    "crosswalk_folder_v1": FolderRecord,
    "crosswalk_grid_v1": Grid,
    "crosswalk_item_v1": Item,
    "crosswalk_result_v1": BenchmarkResult,
    "crosswalk_run_v1": RunRecord,
}
