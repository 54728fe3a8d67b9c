#include "data_workers/readers/images/folders/class_folders.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

using NameSet = std::set<std::string, std::less<>>;
using MembersByClass =
    std::map<std::string, std::vector<ImageClass::Member>, std::less<>>;

// Whether the word is like "train" or "TestSet".
bool IsSplitWord(std::string_view word) {
  const std::string lower = absl::AsciiStrToLower(ToAbsl(word));
  absl::string_view stem = lower;
  for (const char* ending : {"set", "data", "images"}) {
    absl::ConsumeSuffix(&stem, ending);
  }
  return absl::StrContains(
      " train training val valid validation dev eval test testing holdout ",
      Cat(" ", FromAbsl(stem), " "));
}

bool HasWordThat(std::string_view name, bool (*test)(std::string_view)) {
  const auto words = absl::StrSplit(
      ToAbsl(name), absl::ByAnyChar("0123456789_-. "), absl::SkipEmpty());
  return std::any_of(words.begin(), words.end(), [&](absl::string_view word) {
    return test(FromAbsl(word));
  });
}

// Whether the name is like "train2017", "extra_val" or "part-3".
bool NamesPartOfData(std::string_view name) {
  return HasWordThat(name, [](std::string_view word) {
    return IsSplitWord(word) ||
           absl::StrContains(
               " extra part fold split shard batch set ",
               Cat(" ", absl::AsciiStrToLower(ToAbsl(word)), " "));
  });
}

// The folder that holds the root's own images.
std::string_view OwnFolder(const ImageRoot& root) {
  return root.is_folder ? root.path : FolderOf(root.path);
}

// How the images of a root are spread.
struct RootLayout {
  explicit RootLayout(const ImageRoot& of) : root(&of) {
    for (const FoundFile& image : of.images) {
      const std::string_view folder = of.FolderHolding(image);
      if (folder.empty()) {
        ++loose;
      } else if (!filled.contains(folder)) {
        filled.emplace(folder);
      }
    }
  }

  std::string_view name() const { return BaseName(OwnFolder(*root)); }
  bool is_nested() const { return !filled.empty(); }

  const ImageRoot* root;
  NameSet filled;     // Its folders that hold images.
  int64_t loose = 0;  // The images that are in none of them.
  bool is_class = false;
};

// Tells, for each root, whether it is one class or a folder of classes.
class ClassFinder {
 public:
  ClassFinder(const ImageListing& listing, NameSet listed, std::string key)
      : listed_(std::move(listed)), key_(std::move(key)) {
    layouts_.reserve(listing.roots.size());
    for (const ImageRoot& root : listing.roots) layouts_.emplace_back(root);
  }

  absl::Status Decide() {
    for (RootLayout& layout : layouts_) layout.is_class = !layout.is_nested();
    if (!listed_.empty()) return FollowList();
    for (const RootLayout& layout : layouts_) {
      if (layout.is_nested()) STOKER_RETURN_IF_ERROR(CheckHoldsClasses(layout));
    }
    STOKER_RETURN_IF_ERROR(CheckNestedRoots());
    return CheckFlatRoots();
  }

  bool IsClass(size_t root) const { return layouts_[root].is_class; }

  // The folder that is the class of what lies in `folder`: the nearest one at
  // or above it that is listed and holds no other class, or else itself.
  std::string_view ClassFolder(std::string_view folder) const {
    if (listed_.empty() || listed_.contains(BaseName(folder))) return folder;
    for (std::string_view above = FolderOf(folder);
         !BaseName(above).empty() && !around_listed_.contains(above);
         above = FolderOf(above)) {
      if (listed_.contains(BaseName(above))) return above;
    }
    return folder;
  }

 private:
  absl::Status Unclear(std::string_view path, std::string_view why) const {
    return OptionError(
        key_, Cat(path, ": it is unclear which folders are the classes, since ",
                  why, ". List their names in the option ", key_,
                  ", or give the one folder that holds them"));
  }

  // For a folder that may be a class, or hold the classes.
  absl::Status MayHoldClasses(std::string_view root, std::string_view folder,
                              std::string_view why) const {
    return OptionError(
        key_, Cat(root, ": it is unclear which folders are the classes, since ",
                  Quoted(folder), " ", why,
                  ". Give that folder's path or, if it is a class, list the "
                  "classes in the option ",
                  key_));
  }

  absl::Status FollowList() {
    NameSet names;
    for (const RootLayout& layout : layouts_) {
      names.emplace(layout.name());
      if (!listed_.contains(layout.name())) continue;
      around_listed_.emplace(FolderOf(OwnFolder(*layout.root)));
    }
    const bool are_listed =
        names.size() > 1 && std::ranges::includes(listed_, names);
    for (RootLayout& layout : layouts_) {
      if (!layout.is_nested()) continue;
      const bool holds_listed = std::ranges::any_of(
          layout.filled,
          [&](const std::string& name) { return listed_.contains(name); });
      if (!holds_listed) {
        layout.is_class =
            listed_.contains(BaseName(ClassFolder(layout.root->path)));
      } else if (are_listed) {
        // An archive of one class often unpacks to "cat/cat".
        layout.is_class = layout.filled == NameSet{std::string(layout.name())};
        if (layout.is_class) continue;
        return InvalidArgument(
            layout.root->path, ": the option ", key_,
            " lists both it and folders in it. Give the one folder that holds "
            "the classes, or the folders that hold the images");
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckHoldsClasses(const RootLayout& layout) const {
    const ImageRoot& root = *layout.root;
    if (layout.loose > 0 && (layout.filled.size() == 1 ||
                             2 * layout.loose >= std::ssize(root.images))) {
      return Unclear(root.path, Cat("it has images both in folders and beside "
                                    "them, which would be left out"));
    }
    // The folders right below those that would be the classes.
    std::map<std::string_view, std::set<std::string_view>> inner;
    for (const FoundFile& image : root.images) {
      const std::string_view folder = root.FolderHolding(image);
      if (folder.empty()) continue;
      const std::string_view rest =
          std::string_view(image.path)
              .substr(root.Below(image) + folder.size() + 1);
      const size_t slash = rest.find('/');
      inner[folder].insert(slash == rest.npos ? "" : rest.substr(0, slash));
    }
    // Among many names, "train" may well be a class.
    constexpr size_t kFewFolders = 5;
    const bool has_parts =
        2 * std::ranges::count_if(layout.filled, NamesPartOfData) >
        std::ssize(layout.filled);
    for (const auto& [folder, names] : inner) {
      if (names.contains("")) continue;
      const bool is_split = IsNamedLikeASplit(folder);
      const bool is_suspect =
          is_split
              ? has_parts || (names.size() > 1 && inner.size() <= kFewFolders)
              : has_parts && names.size() > 1 && NamesPartOfData(folder);
      if (is_suspect) {
        return MayHoldClasses(root.path, folder,
                              "is named like a split, and holds folders");
      }
      if (inner.size() == 1 && names.size() > 1 && layouts_.size() == 1) {
        return MayHoldClasses(
            root.path, folder,
            "is its only folder with images, and holds several folders");
      }
    }
    return absl::OkStatus();
  }

  // Several roots with folders in them may be parts of the data, or classes.
  absl::Status CheckNestedRoots() const {
    std::vector<const RootLayout*> nested;
    NameSet names;
    std::map<std::string_view, int> holders;  // How many roots have a class.
    for (const RootLayout& layout : layouts_) {
      if (!layout.is_nested() || !names.emplace(layout.name()).second) continue;
      nested.push_back(&layout);
      for (const std::string& name : layout.filled) ++holders[name];
    }
    if (nested.size() < 2) return absl::OkStatus();
    const std::string& path = nested[0]->root->path;
    const std::string both =
        Cat("it and ", nested[1]->root->path, " may be classes");
    // Among many names, "train" may well be a class.
    const auto parts = std::ranges::count_if(names, NamesPartOfData);
    if (2 * parts >= std::ssize(names) &&
        (holders.size() > 1 || parts == std::ssize(names))) {
      return absl::OkStatus();
    }
    if (holders.size() == 1) {
      return Unclear(path, Cat(both,
                               ", and otherwise all images would be of "
                               "the class ",
                               Quoted(holders.begin()->first)));
    }
    // A few names in common may be those of years or cameras.
    constexpr int64_t kManyClasses = 10;
    const int64_t common =
        std::ranges::count_if(holders, [&](const auto& holder) {
          return holder.second == std::ssize(nested);
        });
    const bool share_classes =
        common >= std::min<int64_t>(kManyClasses, std::ssize(holders));
    if (share_classes && !IsSplitWord(BaseName(FolderOf(path)))) {
      return absl::OkStatus();
    }
    return Unclear(path, Cat(both, ", and so may the folders in them"));
  }

  // Checks the folders that would be classes because images lie directly in
  // them.
  absl::Status CheckFlatRoots() const {
    NameSet inner;          // The classes that the other roots hold.
    NameSet around_nested;  // The folders that hold those roots.
    NameSet folders;
    for (const RootLayout& layout : layouts_) {
      const ImageRoot& root = *layout.root;
      if (layout.is_nested()) {
        inner.insert(root.folders.begin(), root.folders.end());
        around_nested.emplace(FolderOf(root.path));
      } else if (layout.loose > 0) {
        folders.emplace(FolderOf(root.images[0].path));
      }
    }
    NameSet names;
    NameSet parents;
    for (const std::string& folder : folders) {
      names.emplace(BaseName(folder));
      parents.emplace(BaseName(FolderOf(folder)));
      if (!inner.empty() && !inner.contains(BaseName(folder)) &&
          (inner.size() == 1 || around_nested.contains(FolderOf(folder)))) {
        return Unclear(folder,
                       "it has images in it, while another path has them in "
                       "folders");
      }
      const auto next = folders.upper_bound(folder);
      if (!folder.empty() && next != folders.end() &&
          next->starts_with(folder)) {
        return Unclear(*next, Cat("it lies in ", folder, ", which has images"));
      }
    }
    if (inner.empty() && names.size() == 1 && parents.size() > 1 &&
        !std::ranges::all_of(parents, NamesPartOfData)) {
      return Unclear(
          *folders.begin(),
          Cat("the images of ", folders.size(),
              " folders would all be of the class ", Quoted(*names.begin())));
    }
    return absl::OkStatus();
  }

  const NameSet listed_;
  const std::string key_;  // That of the option `classes`.
  std::vector<RootLayout> layouts_;
  NameSet around_listed_;  // The folders that hold a root which is listed.
};

MembersByClass GatherMembers(const ClassFinder& finder, ImageListing& listing) {
  MembersByClass classes;
  const auto members_of = [&](std::string_view name) -> auto& {
    const auto found = classes.find(name);
    return found != classes.end() ? found->second : classes[std::string(name)];
  };
  NameSet around_classes;
  for (size_t i = 0; i < listing.roots.size(); ++i) {
    ImageRoot& root = listing.roots[i];
    if (finder.IsClass(i)) continue;
    for (const std::string& name : root.folders) members_of(name);
    for (FoundFile& image : root.images) {
      const std::string_view name = root.FolderHolding(image);
      if (name.empty()) {
        ++listing.passed_over;
      } else {
        members_of(name).push_back(
            {&image, root.Below(image) + name.size() + 1});
      }
    }
  }
  // Saved states depend on this order: in a class, the images of the folders of
  // classes come first.
  for (size_t i = 0; i < listing.roots.size(); ++i) {
    ImageRoot& root = listing.roots[i];
    if (!finder.IsClass(i) || root.images.empty()) continue;
    const std::string_view folder = finder.ClassFolder(OwnFolder(root));
    around_classes.emplace(FolderOf(folder));
    auto& members = members_of(BaseName(folder));
    for (FoundFile& image : root.images) {
      members.push_back(
          {&image, image.path.find_first_not_of('/', folder.size())});
    }
  }
  // An empty folder is a class if it stands among classes.
  for (const ImageRoot& root : listing.roots) {
    if (root.images.empty() && around_classes.contains(FolderOf(root.path))) {
      members_of(BaseName(root.path));
    }
  }
  return classes;
}

absl::StatusOr<std::vector<std::string>> NamesInOrder(
    const MembersByClass& classes, std::string_view order,
    const std::string& path, const std::string& key) {
  std::vector<std::string> sorted;
  for (const auto& entry : classes) sorted.push_back(entry.first);
  if (order == "sorted") return sorted;
  std::vector<std::string> natural = sorted;
  std::ranges::sort(natural, NaturalLess);
  if (order == "natural" || natural == sorted) return natural;
  const auto differ = std::ranges::mismatch(natural, sorted);
  return OptionError(
      key, Cat(path, ": label ", differ.in1 - natural.begin(), " is the class ",
               Quoted(*differ.in1), " in natural order, but ",
               Quoted(*differ.in2), " in torchvision's. Set ", key,
               "=sorted for the labels that a PyTorch model knows, ", key,
               "=natural for those of Stoker 1.0, or list the classes"));
}

}  // namespace

bool IsNamedLikeASplit(std::string_view folder) {
  return HasWordThat(folder, IsSplitWord);
}

absl::StatusOr<std::vector<ImageClass>> SortIntoClasses(
    ImageListing& listing, KeyValueOptions& options) {
  std::vector<std::string> names = options.List(kClassesOption);
  std::string order;
  if (names.size() == 1 && (names[0] == "natural" || names[0] == "sorted")) {
    order = std::exchange(names, {})[0];
  }
  NameSet listed;
  for (const std::string& name : names) {
    if (listed.insert(name).second) continue;
    options.Refuse(kClassesOption, Cat("names ", Quoted(name), " twice"));
  }
  STOKER_RETURN_IF_ERROR(options.status());
  const std::string key = options.FullKey(kClassesOption);
  ClassFinder finder(listing, std::move(listed), key);
  STOKER_RETURN_IF_ERROR(finder.Decide());
  MembersByClass members = GatherMembers(finder, listing);
  if (names.empty()) {
    STOKER_ASSIGN_OR_RETURN(
        names, NamesInOrder(members, order, listing.roots[0].path, key));
  }
  std::vector<ImageClass> classes;
  for (std::string& name : names) {
    auto own = members.extract(name);
    ImageClass& one = classes.emplace_back(ImageClass{std::move(name)});
    if (!own.empty()) one.members = std::move(own.mapped());
  }
  for (const auto& [name, unlisted] : members) {
    if (unlisted.empty()) continue;
    return InvalidArgument(unlisted[0].file->path, ": its class ", Quoted(name),
                           " is not in option ", key);
  }
  return classes;
}

}  // namespace stoker::internal
