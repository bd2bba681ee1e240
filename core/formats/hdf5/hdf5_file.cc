// netCDF-4 keeps each dimension as a dataset, its *scale*, to which the variables refer. A scale
// that is no coordinate variable has no elements of its own.

#include "core/formats/hdf5/hdf5_file.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_replace.h"
#include "core/formats/attributes.h"
#include "core/formats/hdf5/dataset.h"
#include "core/formats/hdf5/values.h"
#include "core/storage/messages.h"

namespace sumac {
namespace hdf5 {
namespace {

constexpr int64_t kVariableBytes = 1024;

struct Variable {
  std::string name;
  absl::StatusOr<Dataset> dataset;
  Description description;
  std::vector<haddr_t> scales;
  // For a coordinate variable of several dimensions, which cannot refer to scales.
  std::vector<Number> dimension_ids;
};

std::optional<Attribute> Take(std::vector<Attribute>& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  if (found == attributes.end()) return std::nullopt;
  Attribute attribute = std::move(*found);
  attributes.erase(found);
  return attribute;
}

bool Begins(const std::optional<Attribute>& attribute, std::string_view text) {
  return attribute && !attribute->texts.empty() && attribute->texts[0].starts_with(text);
}

// Goes through all links of a file.
class Survey {
 public:
  Survey(const Session& session, const std::string& path) : session_(session), path_(path) {}

  absl::Status Run() {
    const Id file = session_.OpenFile();
    const auto on_link = [](hid_t root, const char* path, const H5L_info2_t* link, void* self) {
      Survey& survey = *static_cast<Survey*>(self);
      survey.status_ = survey.Add(root, path, link->type);
      survey.status_.Update(survey.session_.reads());
      return survey.status_.ok() ? 0 : 1;
    };
    if (!file.valid() || H5Lvisit2(*file, H5_INDEX_NAME, H5_ITER_INC, on_link, this) < 0) {
      return session_.Error(FileLabel(path_));
    }
    netcdf_ = !scale_of_id_.empty() || H5Aexists(*file, "_NCProperties") > 0;
    status_.Update(session_.reads());
    return status_;
  }

  absl::StatusOr<std::shared_ptr<TensorTable>> Table(const std::shared_ptr<const File>& file) {
    // A variable may be shorter than its unlimited dimension, which is as long as the longest.
    std::map<haddr_t, int64_t> lengths;
    for (Variable& variable : variables_) {
      if (!variable.dataset.ok()) continue;
      FindDimensions(variable);
      for (size_t axis = 0; axis < variable.scales.size(); ++axis) {
        int64_t& length = lengths[variable.scales[axis]];
        length = std::max(length, variable.dataset->layout.spec.shape[axis]);
      }
    }
    TensorList list;
    for (auto& [name, dataset, description, scales, dimension_ids] : variables_) {
      if (!dataset.ok()) {
        ABSL_RETURN_IF_ERROR(list.Add(path_, name, dataset.status()));
        continue;
      }
      Shape shape = dataset->layout.spec.shape;
      for (size_t axis = 0; axis < scales.size(); ++axis) {
        if (netcdf_ && dataset->unlimited[axis] && scales[axis] != HADDR_UNDEF)
          shape[axis] = lengths[scales[axis]];
      }
      description.decoding = DecodingOf(description.attributes, dataset->layout.spec.dtype);
      ABSL_RETURN_IF_ERROR(
          list.Add(path_, name, dataset->TensorIn(file, shape, std::move(description))));
    }
    return std::move(list).Finish(path_);
  }

 private:
  absl::Status Add(hid_t root, const std::string& path, H5L_type_t kind) {
    Variable variable;
    variable.name = absl::StrReplaceAll(path, {{"_nc4_non_coord_", ""}});
    const std::string label = TensorLabel(path_, variable.name);
    if (kind != H5L_TYPE_HARD && kind != H5L_TYPE_SOFT) {
      variable.dataset = Unreadable(label,
                                    "is an external link, which could lead out of the data root; "
                                    "name the file that it leads to");
    } else if (const Id object(H5Oopen(root, path.c_str(), H5P_DEFAULT)); !object.valid()) {
      variable.dataset = kind == H5L_TYPE_HARD
                             ? session_.Error(label)
                             : Unreadable(label, "is a link to nothing in this file");
    } else if (H5Iget_type(*object) != H5I_DATASET || !Read(*object, path, label, variable)) {
      return absl::OkStatus();
    }
    bytes_ += kVariableBytes + std::ssize(path) + MemoryOf(variable.description);
    variables_.push_back(std::move(variable));
    return bytes_ <= kMaxDescriptionBytes ? absl::OkStatus() : TooMuchToDescribeError(path_);
  }

  // Gives false for a dataset that is only a dimension.
  bool Read(hid_t id, const std::string& path, const std::string& label, Variable& variable) {
    absl::StatusOr<Attributes> all = AttributesOf(session_, id, label);
    if (!all.ok()) {
      variable.dataset = all.status();
      return true;
    }
    std::vector<Attribute>& attributes = all->values;
    variable.scales = std::move(all->scales);
    variable.dimension_ids = Take(attributes, "_Netcdf4Coordinates").value_or(Attribute()).numbers;
    variable.description.dimensions =
        Take(attributes, "DIMENSION_LABELS").value_or(Attribute()).texts;
    const std::vector<Number> own_id =
        Take(attributes, "_Netcdf4Dimid").value_or(Attribute()).numbers;
    const auto kind = std::ranges::find(attributes, "CLASS", &Attribute::name);
    if (kind != attributes.end() && Begins(*kind, "DIMENSION_SCALE")) {
      attributes.erase(kind);
      H5O_info2_t info{};
      haddr_t address = HADDR_UNDEF;
      if (H5Oget_info3(id, &info, H5O_INFO_BASIC) >= 0 &&
          H5VLnative_token_to_addr(id, info.token, &address) >= 0) {
        scale_names_.emplace(address, AsUtf8(path.substr(path.rfind('/') + 1)));
        if (own_id.size() == 1) scale_of_id_.emplace(own_id[0], address);
      }
      if (Begins(Take(attributes, "NAME"), "This is a netCDF dimension but not a netCDF variable"))
        return false;
      variable.scales = {address};
    }
    variable.description.attributes = std::move(attributes);
    variable.dataset = Dataset::Read(session_, id, path, label);
    return true;
  }

  void FindDimensions(Variable& variable) const {
    const size_t rank = variable.dataset->layout.spec.shape.size();
    std::vector<haddr_t>& scales = variable.scales;
    std::vector<std::string>& names = variable.description.dimensions;
    if (scales.size() != rank && variable.dimension_ids.size() == rank) {
      scales.clear();
      for (const Number& id : variable.dimension_ids)
        scales.push_back(scale_of_id_.contains(id) ? scale_of_id_.at(id) : HADDR_UNDEF);
    }
    if (scales.size() != rank) scales.clear();
    if (!scales.empty() || !names.empty()) names.resize(rank);
    for (size_t axis = 0; axis < scales.size(); ++axis) {
      if (scale_names_.contains(scales[axis])) names[axis] = scale_names_.at(scales[axis]);
    }
  }

  const Session& session_;
  const std::string& path_;
  absl::Status status_;
  std::vector<Variable> variables_;
  int64_t bytes_ = 0;
  std::map<haddr_t, std::string> scale_names_;
  std::map<Number, haddr_t> scale_of_id_;
  bool netcdf_ = false;
};

}  // namespace
}  // namespace hdf5

absl::StatusOr<std::shared_ptr<TensorTable>> OpenHdf5(const std::shared_ptr<const File>& file) {
  ABSL_ASSIGN_OR_RETURN(const hdf5::Session session, hdf5::Session::Begin(*file));
  hdf5::Survey survey(session, file->path());
  ABSL_RETURN_IF_ERROR(survey.Run());
  return survey.Table(file);
}

}  // namespace sumac
