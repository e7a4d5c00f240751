import pytest

from .models import make


@pytest.fixture
def model(request):
    return make(request.param)
