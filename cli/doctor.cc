// `stoker doctor`: what this build can do on this machine.

#include <memory>
#include <string>
#include <vector>

#include <absl/strings/str_format.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "stoker/accelerator.h"
#include "stoker/version.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker::cli {
namespace {

std::string DoctorLine(const std::string& topic, const std::string& finding) {
  return absl::StrFormat("%-14s %s\n", topic, finding);
}

std::string DescribeLibrary(const Accelerator::Library& library) {
  std::string text = library.in_use.empty() ? "not found" : library.in_use;
  if (!library.built_with.empty() && library.built_with != library.in_use) {
    text += internal::Cat(" (built with ", library.built_with, ")");
  }
  return DoctorLine(library.name, text);
}

std::string DescribeDevices(Accelerator& accelerator) {
  const auto devices = accelerator.Devices();
  if (!devices.ok()) {
    return DoctorLine("GPUs",
                      internal::Cat("none: ", devices.status().message()));
  }
  std::string text;
  int index = 0;
  for (const Accelerator::DeviceInfo& device : *devices) {
    text += DoctorLine(
        Device{DeviceType::kCuda, index++}.ToString(),
        internal::Cat(
            device.name, ", ", device.architecture, ", ",
            internal::FormatBytes(static_cast<double>(device.memory_bytes))));
  }
  return text;
}

std::string DescribeCuda() {
  const absl::StatusOr<std::string> module = FindCudaModule();
  const absl::StatusOr<std::shared_ptr<Accelerator>> accelerator =
      module.ok() ? LoadCudaAccelerator(*module) : module.status();
  if (!accelerator.ok()) {
    return DoctorLine("CUDA back end",
                      internal::Cat("none: ", accelerator.status().message()));
  }
  std::string text = DoctorLine("CUDA back end", internal::Quoted(*module));
  for (const Accelerator::Library& library : (*accelerator)->Libraries()) {
    text += DescribeLibrary(library);
  }
  return text + DescribeDevices(**accelerator);
}

class DoctorCommand : public Command {
 public:
  Usage Describe() override {
    return {"doctor", "List what was built, the devices and the libraries"};
  }

  // A missing library or GPU is printed, and does not fail the command.
  absl::Status Run() override {
    // Printed first, since loading the CUDA libraries takes a while.
    STOKER_RETURN_IF_ERROR(PrintResult(internal::Cat(
        DoctorLine("Stoker", kVersion), DoctorLine("compiler", __VERSION__),
        DoctorLine("CPU back end", internal::Cat(internal::AvailableCores(),
                                                 " cores available")))));
    return PrintResult(DescribeCuda());
  }
};

}  // namespace

std::unique_ptr<Command> MakeDoctorCommand() {
  return std::make_unique<DoctorCommand>();
}

}  // namespace stoker::cli
