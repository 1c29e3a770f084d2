from haizea_rm.client.arguments import Request as Request
from haizea_rm.client.errors import MissedStateError as MissedStateError
from haizea_rm.client.errors import SignInError as SignInError
from haizea_rm.client.errors import UnreachableError as UnreachableError
from haizea_rm.client.errors import WaitTimeoutError as WaitTimeoutError
from haizea_rm.client.rpc import Client as Client
from haizea_rm.client.structs import LeaseDetails as LeaseDetails
from haizea_rm.client.structs import LeaseStruct as LeaseStruct
from haizea_rm.model.errors import ConflictError as ConflictError
from haizea_rm.model.errors import ForbiddenError as ForbiddenError
from haizea_rm.model.errors import HaizeaError as HaizeaError
from haizea_rm.model.errors import InputError as InputError
from haizea_rm.model.errors import NotFoundError as NotFoundError
from haizea_rm.model.errors import UnavailableError as UnavailableError

__version__: str
