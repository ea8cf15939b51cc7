from .cohort.batch import batch as batch
from .io.fwhm import read_fwhm as read_fwhm
from .joint import Steps as Steps
from .model.edits import Edit as Edit
from .model.edits import Edits as Edits
from .model.errors import PetjointError as PetjointError
from .model.image import Image as Image
from .model.psf import Psf as Psf
from .model.result import Lesion as Lesion
from .model.result import Result as Result
from .model.units import Unit as Unit
from .server.serving import review as review
from .workflow.compare import compare as compare
from .workflow.convert import convert as convert
from .workflow.demo import demo as demo
from .workflow.denoise import denoise as denoise
from .workflow.measure import measure as measure
from .workflow.phantom import phantom as phantom
from .workflow.pvc import pvc as pvc
from .workflow.read import read as read
from .workflow.read import read_anatomy as read_anatomy
from .workflow.regions import read_regions as read_regions
from .workflow.run import run as run
from .workflow.segment import segment as segment
from .workflow.simulate import simulate as simulate
from .workflow.write import write as write

__version__: str
