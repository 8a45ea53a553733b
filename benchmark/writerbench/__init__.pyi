from . import stages as stages
from .api.embed import embed as embed
from .api.evaluate import evaluate as evaluate
from .api.protocols import (
    Protocol as Protocol,
    Published as Published,
    RelevantRanks as RelevantRanks,
    RetrievalMetric as RetrievalMetric,
)
from .api.run import run as run
from .api.score import score as score
from .datasets.declaration import (
    Archive as Archive,
    DatasetDeclaration as DatasetDeclaration,
    Origin as Origin,
    Source as Source,
    ZenodoRecord as ZenodoRecord,
)
from .datasets.export import export as export
from .datasets.loading import load as load
from .datasets.samples import Sample as Sample
from .methods.interface import Feature as Feature, Method as Method
from .pages.images import ImageFile as ImageFile
from .pages.sequence import Pages as Pages
from .pages.validation import hold_out as hold_out
from .report.compare import compare as compare
from .report.table import table as table
from .results.gate import check as check
from .results.model import Result as Result
from .searching.search import search as search
from .support.errors import (
    InputError as InputError,
    MethodError as MethodError,
    WriterbenchWarning as WriterbenchWarning,
)
from .support.messages import progress as progress

__version__: str
