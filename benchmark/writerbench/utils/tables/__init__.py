"""The table model and its output formats."""

from writerbench.utils.tables.output_formats import TABLE_RENDERERS as TABLE_RENDERERS
from writerbench.utils.tables.output_formats import TEXT_FORMATS as TEXT_FORMATS
from writerbench.utils.tables.output_formats import render_records as render_records
from writerbench.utils.tables.output_formats import render_tables as render_tables
from writerbench.utils.tables.output_formats import validate_output_format as validate_output_format
from writerbench.utils.tables.table_model import NOT_SIGNIFICANT_MARK as NOT_SIGNIFICANT_MARK
from writerbench.utils.tables.table_model import RowMetadata as RowMetadata
from writerbench.utils.tables.table_model import Table as Table
from writerbench.utils.tables.table_model import TableCell as TableCell
from writerbench.utils.tables.table_model import TableColumn as TableColumn
