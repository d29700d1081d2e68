"""Maps names to classes, without importing the classes until they are needed."""

import importlib
import sys
from collections import UserDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qa_keras.errors import ConfigError, MissingDependencyError


class Registry(UserDict[str, Any]):
    """The built-in and user-defined classes that one setting can name.

    The mapping holds the built-in names. A user-defined class is identified by its reference,
    "module:Class". A reference is looked up only among the registered classes and the modules that
    are already imported, so a reference in a stored file never causes an import.

    Args:
        setting: The field of `Config` that holds the name, for error messages.
        built_in_classes: Each built-in name's class, or the reference to import it from.
    """

    def __init__(self, setting: str, built_in_classes: Mapping[str, Any]) -> None:
        super().__init__(built_in_classes)
        self.setting = setting
        self.registered_classes: dict[str, type] = {}

    def register(self, name: str, user_class: type, base_class: type) -> None:
        """Make `name` select `user_class`, replacing any earlier class of that name.

        Args:
            name: A Python identifier.
            user_class: The class to register.
            base_class: The class that `user_class` must extend.

        Raises:
            ConfigError: If `name` is built in or not an identifier, or the class has another base.
        """
        if not isinstance(name, str) or not name.isidentifier() or name in self:
            raise ConfigError(
                f"`name` must be an identifier other than {', '.join(self)}, not {name!r}"
            )
        self._validate_class(name, user_class, base_class)
        self.registered_classes[name] = user_class

    def normalize_name(self, name: str) -> str:
        """Convert a registered name to a reference.

        Args:
            name: A value of this registry's setting.

        Returns:
            The reference of the class that is registered as `name`, or else `name`.
        """
        user_class = self.registered_classes.get(name)
        return get_reference(user_class) if user_class else name

    def find_class(self, name: str) -> Any:
        """Return the class that `name` selects, or None if its module is not imported.

        Args:
            name: A built-in name, a registered name or a reference.

        Raises:
            ConfigError: If the module is imported, but does not define the class.
        """
        if name in self:
            if not isinstance(entry := self[name], str):
                return entry
            module_name, _, class_name = entry.partition(":")
            return getattr(importlib.import_module(module_name), class_name)
        module_name, _, class_name = self.normalize_name(name).partition(":")
        candidates = [c for c in self.registered_classes.values() if c.__name__ == class_name]
        for candidate in reversed(candidates):
            if candidate.__module__ == module_name:
                return candidate
        # Not `getattr`, which could run a module's `__getattr__` and import another module.
        namespace = getattr(sys.modules.get(module_name), "__dict__", {})
        if class_name in namespace:
            return namespace[class_name]
        if candidates:  # The class has moved, for example from a notebook to a module.
            return candidates[-1]
        if namespace and module_name != "__main__":
            raise ConfigError(f"`{self.setting}={name}`: {module_name} has no class {class_name}")
        return None

    def get_class(self, name: str, base_class: type) -> Any:
        """Return the class that `name` selects.

        Args:
            name: A built-in name, a registered name or a reference.
            base_class: The class that the result must extend.

        Raises:
            MissingDependencyError: If the class is neither imported nor registered.
            ConfigError: If its module lacks it, or it does not extend `base_class`.
        """
        if (selected_class := self.find_class(name)) is None:
            raise self.build_missing_class_error(name)
        self._validate_class(name, selected_class, base_class)
        return selected_class

    def build_missing_class_error(self, reference: str) -> MissingDependencyError:
        """Build the error for a user-defined class that is not imported.

        Args:
            reference: The class, as "module:Class".

        Returns:
            An error that says how to provide the class.
        """
        module_name, _, class_name = reference.partition(":")
        advice = f"import {module_name} first (as a flag, `import_module={module_name}`)"
        if module_name == "__main__":
            advice = (
                f"define {class_name} in the main script, or in an imported module that calls "
                f"register_{self.setting} (as a flag, `import_module=MODULE`)"
            )
        return MissingDependencyError(
            f"`{self.setting}={reference}` needs user-defined code, which is never imported "
            f"automatically; {advice}"
        )

    def _validate_class(self, name: str, candidate: object, base_class: type) -> None:
        if not (isinstance(candidate, type) and issubclass(candidate, base_class)):
            raise ConfigError(
                f"`{self.setting}={name}` must be a subclass of {base_class.__name__}, "
                f"not {candidate!r}"
            )


def get_reference(user_class: type) -> str:
    """Return the reference that identifies a class in stored settings.

    Args:
        user_class: The class.

    Returns:
        "module:Class".
    """
    return f"{user_class.__module__}:{user_class.__name__}"


def is_reference(name: str) -> bool:
    """Return whether `name` has the form "module:Class".

    Args:
        name: The value of a setting.

    Returns:
        True if the class name and each dotted part of the module name are identifiers.
    """
    module_name, _, class_name = name.partition(":")
    return all(part.isidentifier() for part in (*module_name.split("."), class_name))


def import_user_module(module_name: str, location: str) -> None:
    """Import a module that the user named, searching the working directory last.

    Args:
        module_name: A dotted module name.
        location: The argument that named it, for error messages.

    Raises:
        ConfigError: If `module_name` is not a module name.
        MissingDependencyError: If the module, or one that it imports, does not exist.
    """
    if not all(part.isidentifier() for part in module_name.split(".")):
        raise ConfigError(f"{location}: expected a module name such as my_module, not a path")
    if module_name in sys.modules:
        return
    working_directory = str(Path.cwd())
    extends_path = working_directory not in sys.path
    if extends_path:
        sys.path.append(working_directory)
    importlib.invalidate_caches()
    try:
        importlib.import_module(module_name)
    except ImportError as error:
        raise MissingDependencyError(
            f"{location}: can't import {module_name} from the working directory or the Python "
            f"path ({error})"
        ) from error
    finally:
        if extends_path:
            sys.path.remove(working_directory)
