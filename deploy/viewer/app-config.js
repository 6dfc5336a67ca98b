// OHIF's settings. Its one source of images is the archive that ohif.conf puts at /dicom-web.
window.config = {
  routerBasename: null,
  extensions: [],
  modes: [],
  showStudyList: true,
  showLoadingIndicator: true,
  showCPUFallbackMessage: true,
  maxNumberOfWebWorkers: 3,
  // Opening a segmentation lays it over its CT without a question.
  disableConfirmationPrompts: true,
  // The notice that OHIF is for investigational use comes monthly, not in every new tab.
  investigationalUseDialog: { option: "configure", days: 30 },
  customizationService: [
    {
      "ohif.tours": { $set: [] },
      // By default the summary image gets a cine player too, over its numbers.
      autoCineModalities: { $set: ["US"] },
    },
  ],
  defaultDataSourceName: "orthanc",
  dataSources: [
    {
      namespace: "@ohif/extension-default.dataSourcesModule.dicomweb",
      sourceName: "orthanc",
      configuration: {
        name: "orthanc",
        friendlyName: "Orthanc",
        qidoRoot: "/dicom-web",
        wadoRoot: "/dicom-web",
        qidoSupportsIncludeField: true,
        supportsWildcard: true,
        imageRendering: "wadors",
        thumbnailRendering: "wadors",
        enableStudyLazyLoad: true,
        omitQuotationForMultipartRequest: true,
        bulkDataURI: { enabled: true },
      },
    },
  ],
};
