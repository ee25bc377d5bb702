"""The types from which the JSON Schemas in this folder are generated, by file."""

from crosswalk.drawing.boxes import Grid
from crosswalk.formats.batch_v1 import Batch
from crosswalk.formats.items_v1 import Item
from crosswalk.formats.records_v1 import Binding, BuildRecord, FirstTest, Result, RunRecord

TYPES = {
    "crosswalk_batch_v1": Batch,
    "crosswalk_build_v1": BuildRecord,
    "crosswalk_first_test_v1": FirstTest,
    "crosswalk_folder_v1": Binding,
    "crosswalk_grid_v1": Grid,
    "crosswalk_item_v1": Item,
    "crosswalk_result_v1": Result,
    "crosswalk_run_v1": RunRecord,
}
